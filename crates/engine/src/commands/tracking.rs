//! The CLIENT subcommands of client-side caching.

use super::client::on_or_off;
use super::prelude::*;
use crate::client::ClientId;
use crate::client::Tracking;

/// Each new prefix is compared with all the client's others.
const MAX_PREFIXES: usize = 10_000;

impl Context<'_, '_> {
    pub(super) fn set_tracking(&mut self, tracking: Option<Tracking>) {
        self.session.tracks_reads = tracking.as_ref().is_some_and(|tracking| !tracking.broadcast);
        self.session.tracks_on_request = tracking.as_ref().is_some_and(|tracking| tracking.opt_in);
        if tracking.is_some() || self.tracking().is_some() {
            self.db.data.audience.trackers.set(&self.db.env, &self.session.client, tracking);
        }
    }

    fn tracking(&self) -> Option<Tracking> {
        self.session.client.profile.lock().tracking.as_deref().cloned()
    }
}

fn tracking(cx: &mut Context, args: &mut Args) -> Result {
    let (mut switch, mut new, mut prefixes) = (args.clone(), Tracking::default(), Vec::new());
    args.bytes()?;
    while let Some(word) = args.word() {
        match &*word {
            b"redirect" if new.redirect.is_some() && !args.is_empty() => {
                return Err(err!("A client can only redirect to a single other client"));
            }
            b"redirect" => {
                let target = cx.server().clients.get(ClientId(args.int()? as u64));
                new.redirect =
                    Some(target.ok_or_else(|| err!("The client ID you want redirect to does not exist"))?.id);
            }
            b"bcast" => new.broadcast = true,
            b"optin" => new.opt_in = true,
            b"optout" => new.opt_out = true,
            b"noloop" => new.no_loop = true,
            b"prefix" => prefixes.push(args.bytes()?),
            _ => return Err(Error::SYNTAX),
        }
    }
    let new = on_or_off(&mut switch)?.then(|| combine(cx.tracking(), new, &prefixes)).transpose()?;
    cx.set_tracking(new);
    cx.reply.ok();
    Ok(())
}

/// Checks new options against each other and those in force, whose prefixes stay.
fn combine(old: Option<Tracking>, mut new: Tracking, prefixes: &[&[u8]]) -> Result<Tracking> {
    const AGAIN: &str = "before disabling tracking for this client, and then re-enabling it with a different mode.";
    if !new.broadcast && !prefixes.is_empty() {
        return Err(err!("PREFIX option requires BCAST mode to be enabled"));
    } else if old.as_ref().is_some_and(|old| old.broadcast != new.broadcast) {
        return Err(err!("You can't switch BCAST mode on/off {AGAIN}"));
    } else if new.broadcast && (new.opt_in || new.opt_out) {
        return Err(err!("OPTIN and OPTOUT are not compatible with BCAST"));
    } else if new.opt_in && new.opt_out {
        return Err(err!("You can't specify both OPTIN mode and OPTOUT mode"));
    } else if old.as_ref().is_some_and(|old| new.opt_in && old.opt_out || new.opt_out && old.opt_in) {
        return Err(err!("You can't switch OPTIN/OPTOUT mode {AGAIN}"));
    }
    new.prefixes = old.map_or_default(|old| old.prefixes);
    if new.prefixes.len() + prefixes.len() > MAX_PREFIXES {
        return Err(err!("A client may track at most {MAX_PREFIXES} prefixes"));
    }
    for (index, prefix) in prefixes.iter().enumerate() {
        let existing = new.prefixes.iter().map(|other| ("an existing", &**other));
        let mut others = existing.chain(prefixes[index + 1..].iter().map(|&other| ("another provided", other)));
        if let Some((which, other)) = others.find(|(_, other)| other.starts_with(prefix) || prefix.starts_with(other)) {
            let (prefix, other) = (excerpt(prefix), excerpt(other));
            return Err(err!(
                "Prefix '{prefix}' overlaps with {which} prefix '{other}'. Prefixes for a single client must not overlap."
            ));
        }
    }
    new.prefixes.extend(prefixes.iter().map(|&prefix| prefix.into()));
    if new.broadcast && prefixes.is_empty() {
        new.prefixes.insert(Box::default());
    }
    Ok(new)
}

fn caching(cx: &mut Context, args: &mut Args) -> Result {
    let tracking = cx.tracking().ok_or_else(|| {
        err!("CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
    })?;
    let (is_valid, answer, mode) =
        args.choice(&[("yes", (tracking.opt_in, "YES", "OPTIN")), ("no", (tracking.opt_out, "NO", "OPTOUT"))])?;
    if !is_valid {
        return Err(err!("CLIENT CACHING {answer} is only valid when tracking is enabled in {mode} mode."));
    }
    cx.session.caching = 2;
    cx.reply.ok();
    Ok(())
}

fn getredir(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.int(Tracking::redirect_of(cx.tracking().as_ref()));
    Ok(())
}

fn trackinginfo(cx: &mut Context, _: &mut Args) -> Result {
    let (state, asked) = (cx.tracking(), cx.session.caching > 0);
    let tracking = state.clone().unwrap_or_default();
    let flags = [
        (true, if state.is_some() { "on" } else { "off" }),
        (tracking.broadcast, "bcast"),
        (tracking.opt_in, "optin"),
        (tracking.opt_in && asked, "caching-yes"),
        (tracking.opt_out, "optout"),
        (tracking.opt_out && asked, "caching-no"),
        (tracking.no_loop, "noloop"),
        (tracking.redirect_is_broken, "broken_redirect"),
    ];
    let flags = flags.iter().filter(|(applies, _)| *applies);
    cx.reply.map(3);
    cx.reply.bulk("flags");
    cx.reply.set(flags.clone().count());
    flags.for_each(|(_, flag)| cx.reply.bulk(flag));
    cx.reply.bulk("redirect");
    cx.reply.int(Tracking::redirect_of(state.as_ref()));
    cx.reply.bulk("prefixes");
    cx.reply.bulks(&tracking.prefixes);
    // Looking does not use up CLIENT CACHING.
    cx.session.caching += u8::from(asked);
    Ok(())
}

pub fn family() -> Family {
    let own = Flags::NOSCRIPT | Flags::ANYTIME;
    let commands = vec![
        Command::sub(
            "CLIENT TRACKING ON | OFF [REDIRECT id] [PREFIX prefix ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
            -3,
            own,
            tracking,
        )
        .doc("Turns on notices of changes to the keys that this client caches."),
        Command::sub("CLIENT CACHING YES | NO", 3, own, caching)
            .doc("Says whether the next command's keys will be cached."),
        Command::sub("CLIENT GETREDIR", 2, own, getredir).doc("Returns the connection that gets this one's notices."),
        Command::sub("CLIENT TRACKINGINFO", 2, own, trackinginfo).doc("Describes this connection's tracking."),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}
