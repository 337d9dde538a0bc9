//! A client's line in CLIENT LIST and ACL LOG.

use super::{Context, Session};
use crate::client::{Client, Role, Tracking};
use crate::text::Text;

pub fn describe(cx: &Context, client: &Client, out: &mut String) {
    let mut status = *client.status.lock();
    if client.id == cx.session.client.id {
        status = cx.session.status(status);
        (status.command, status.db, status.active) = (Some(cx.db.env.command), cx.db.env.db.0, cx.db.env.time.uptime);
    }
    let (memory, mail, protocol, is_blocked) =
        (client.memory(), client.mail_len(), client.protocol(), client.is_blocked());
    let (profile, peer, [sub, psub, ssub]) = (client.profile.lock(), &client.peer, status.subscriptions);
    let tracking = profile.tracking.as_deref();
    let flags = [
        (status.is_monitor, 'O'),
        (client.role() == Some(Role::Replica), 'S'),
        (client.role() == Some(Role::Primary), 'M'),
        (sub + psub + ssub > 0, 'P'),
        (status.queued.is_some(), 'x'),
        (is_blocked, 'b'),
        (tracking.is_some(), 't'),
        (tracking.is_some_and(|tracking| tracking.redirect_is_broken), 'R'),
        (tracking.is_some_and(|tracking| tracking.broadcast), 'B'),
        (status.watch_is_broken, 'd'),
        (peer.is_unix, 'U'),
        (profile.no_evict, 'e'),
        (status.no_touch, 'T'),
    ];
    let flags: String = flags.into_iter().filter_map(|(applies, flag)| applies.then_some(flag)).collect();
    let (now, unsent) = (cx.db.env.time.uptime, status.output_len + mail);
    let fields: [(&str, &dyn Text); _] = [
        ("id", &client.id.0),
        ("addr", &peer.address),
        ("laddr", &peer.local_address),
        ("fd", &peer.fd),
        ("name", &profile.name),
        ("age", &(now - client.created).secs()),
        ("idle", &(now - status.active).secs()),
        ("flags", &if flags.is_empty() { "N" } else { &flags }),
        ("db", &status.db),
        ("sub", &sub),
        ("psub", &psub),
        ("ssub", &ssub),
        ("multi", &status.queued.map_or(-1, i64::from)),
        ("watch", &status.watched),
        ("qbuf", &status.input_len),
        ("qbuf-free", &status.input_memory.saturating_sub(status.input_len)),
        // Arguments stay in the query buffer, and an idle client has no reply buffer.
        ("argv-mem", &0),
        ("multi-mem", &status.queued_memory),
        ("rbs", &0),
        ("rbp", &0),
        ("obl", &0),
        ("oll", &unsent.div_ceil(32 * 1024)),
        ("omem", &unsent),
        ("tot-mem", &(memory + size_of::<Client>() + size_of::<Session>())),
        ("events", &if unsent > 0 { "rw" } else { "r" }),
        ("cmd", &status.command.map_or("NULL", |command| &command.name)),
        ("user", &String::from_utf8_lossy(profile.user.as_deref().unwrap_or(b"(superuser)"))),
        ("redir", &Tracking::redirect_of(tracking)),
        ("resp", &(protocol as u8)),
        ("lib-name", &profile.library),
        ("lib-ver", &profile.library_version),
        ("io-thread", &client.worker),
        ("tot-net-in", &status.bytes_in),
        ("tot-net-out", &status.bytes_out),
        ("tot-cmds", &status.commands),
    ];
    out.reserve(512);
    for (name, value) in fields {
        out.extend([name, "="]);
        value.add_to(out);
        out.push(' ');
    }
    out.replace_range(out.len() - 1.., "\n");
}

impl Context<'_, '_> {
    /// This client's line of CLIENT LIST, without its end.
    pub fn describe_self(&self) -> String {
        let mut line = String::new();
        describe(self, &self.session.client, &mut line);
        line.pop();
        line
    }
}
