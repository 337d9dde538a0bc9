//! ACL: making users, and seeing what they may do and were refused.

use ebb_resp::Reply;

use super::prelude::*;
use crate::acl::{self, DEFAULT_USER, Selector, User};
use crate::command::{TABLE, Unresolved};

fn setuser(cx: &mut Context, args: &mut Args) -> Result {
    let name = acl::check_name(args.bytes()?).map_err(|cause| err!("{cause}"))?;
    cx.change_users(|config| {
        let all_channels = config.acl_pubsub_default;
        let user = config.users.get(name).map_or_else(|| User::new(name, all_channels), |user| User::clone(user));
        config.users.insert(user.with(args.rest(), all_channels)?);
        Ok(())
    })?;
    cx.reply.ok();
    Ok(())
}

fn deluser(cx: &mut Context, args: &mut Args) -> Result {
    let names = args.rest();
    if names.clone().any(|name| name == DEFAULT_USER) {
        return Err(err!("The 'default' user cannot be removed"));
    }
    let count = cx.change_users(|config| Ok(names.filter(|name| config.users.remove(name)).count()))?;
    cx.reply.count(count);
    Ok(())
}

fn write_rights(reply: &mut Reply, selector: &Selector) {
    for (name, rules) in
        [("commands", selector.command_rules()), ("keys", selector.key_rules()), ("channels", selector.channel_rules())]
    {
        reply.bulk(name);
        reply.bulk(rules.join(&b' '));
    }
}

fn getuser(cx: &mut Context, args: &mut Args) -> Result {
    let Some(user) = cx.db.config().users.get(args.bytes()?) else {
        cx.reply.null();
        return Ok(());
    };
    cx.reply.map(6);
    cx.reply.bulk("flags");
    cx.reply.set(user.flags().len());
    user.flags().into_iter().for_each(|flag| cx.reply.bulk(flag));
    cx.reply.bulk("passwords");
    cx.reply.bulks(user.password_hashes());
    write_rights(cx.reply, &user.root);
    cx.reply.bulk("selectors");
    cx.reply.array(user.selectors.len());
    for selector in &user.selectors {
        cx.reply.map(3);
        write_rights(cx.reply, selector);
    }
    Ok(())
}

fn list(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.bulks(cx.db.config().users.lines());
    Ok(())
}

fn users(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.bulks(cx.db.config().users.iter().map(|user| &user.name));
    Ok(())
}

fn whoami(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.bulk_or_null(cx.session.login.user.as_ref().map(|user| &user.name));
    Ok(())
}

fn cat(cx: &mut Context, args: &mut Args) -> Result {
    let name = args.optional();
    args.finish().map_err(|_| args.bad_subcommand())?;
    let names: Vec<_> = match name {
        Some(name) => {
            let category = acl::category(name).ok_or_else(|| err!("Unknown category '{}'", excerpt(name)))?;
            let members = TABLE.all().iter().filter(|command| command.categories.contains(category));
            members.map(|command| command.name.clone()).collect()
        }
        None => Categories::all().iter_names().map(|(name, _)| name.to_lowercase()).collect(),
    };
    cx.reply.bulks(names);
    Ok(())
}

fn dryrun(cx: &mut Context, args: &mut Args) -> Result {
    let (name, request, config) = (args.bytes()?, args.request().skip(3), cx.db.config());
    let user = config.users.get(name).ok_or_else(|| err!("User '{}' not found", excerpt(name)))?;
    let command = match config.command_names.resolve(request) {
        Ok(command) => command,
        Err(Unresolved::Arity(command)) => return Err(Error::Reply(Error::Arity.text(&command.name))),
        Err(_) => return Err(err!("Command '{}' not found", excerpt(args.bytes()?))),
    };
    match user.check(command, request) {
        Ok(()) => cx.reply.ok(),
        Err(denial) => cx.reply.bulk(denial.explain(user)),
    }
    Ok(())
}

fn genpass(cx: &mut Context, args: &mut Args) -> Result {
    args.at_most(1).map_err(|_| args.bad_subcommand())?;
    let bits @ 1..=4096 = (if args.is_empty() { 256 } else { args.int()? }) else {
        return Err(err!(
            "ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096"
        ));
    };
    let mut bytes = vec![0; (bits as usize).div_ceil(8)];
    cx.server().host.fill_random(&mut bytes).map_err(|cause| err!("{cause}"))?;
    cx.reply.bulk(&hex::encode(bytes)[..(bits as usize).div_ceil(4)]);
    Ok(())
}

fn log(cx: &mut Context, args: &mut Args) -> Result {
    args.at_most(1).map_err(|_| args.bad_subcommand())?;
    let (entries, reply) = (&mut cx.engine.diagnostics.denials.lock().entries, &mut *cx.reply);
    if args.flag("reset") {
        entries.clear();
        reply.ok();
        return Ok(());
    }
    let shown = entries.iter().take(if args.is_empty() { 10 } else { args.int()?.max(0) as usize });
    reply.array(shown.len());
    for entry in shown {
        let refusal = &entry.refusal;
        reply.map(10);
        reply.bulk("count");
        reply.count(entry.count);
        ["reason", refusal.reason.name(), "context", refusal.context].into_iter().for_each(|text| reply.bulk(text));
        [b"object", &*refusal.object, b"username", &refusal.user].into_iter().for_each(|text| reply.bulk(text));
        reply.bulk("age-seconds");
        reply.double((cx.db.env.time.uptime - entry.uptime).millis() as f64 / 1000.0);
        ["client-info", &entry.client].into_iter().for_each(|text| reply.bulk(text));
        for (name, number) in [
            ("entry-id", entry.id),
            ("timestamp-created", entry.created.0),
            ("timestamp-last-updated", entry.updated.0),
        ] {
            reply.bulk(name);
            reply.int(number);
        }
    }
    Ok(())
}

fn acl_file(cx: &Context) -> Result<String> {
    Some(cx.db.config().aclfile.clone()).filter(|path| !path.is_empty()).ok_or_else(|| {
        err!(
            "This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
             SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in \
             order to store users in the Redis configuration."
        )
    })
}

fn load(cx: &mut Context, _: &mut Args) -> Result {
    let failed = |cause: String| err!("{}. The users are as they were.", quoted(cause.as_bytes()));
    let path = acl_file(cx)?;
    let text = cx.server().host.read_acl_file(&path).map_err(failed)?;
    cx.change_users(|config| {
        config.load_users(&text).map_err(|error| failed(format!("{path}, line {}: {error}", error.number)))
    })?;
    cx.reply.ok();
    Ok(())
}

fn save(cx: &mut Context, _: &mut Args) -> Result {
    let text: Vec<_> = cx.db.config().users.lines().flat_map(|line| line.into_iter().chain(*b"\n")).collect();
    cx.server().host.write_acl_file(&acl_file(cx)?, &text).map_err(|cause| err!("{}", quoted(cause.as_bytes())))?;
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    let any = Flags::NOSCRIPT | Flags::ANYTIME;
    let (admin, secret) = (any | Flags::ADMIN, any | Flags::ADMIN | Flags::SECRET);
    let commands = vec![
        Command::sub("ACL SETUSER user [rule ...]", -3, secret, setuser).doc("Makes or changes a user."),
        Command::sub("ACL DELUSER user [user ...]", -3, secret, deluser)
            .doc("Deletes users, and closes their connections."),
        Command::sub("ACL GETUSER user", 3, secret, getuser).doc("Describes a user."),
        Command::sub("ACL LIST", 2, admin, list).doc("Returns each user's rules."),
        Command::sub("ACL USERS", 2, admin, users).doc("Lists the users' names."),
        Command::sub("ACL WHOAMI", 2, any, whoami).doc("Returns this connection's user."),
        Command::sub("ACL CAT [category]", -2, any, cat).doc("Lists the categories, or the commands in one."),
        Command::sub("ACL DRYRUN user command [argument ...]", -4, secret, dryrun)
            .doc("Says whether a user may run a command."),
        Command::sub("ACL GENPASS [bits]", -2, any, genpass).doc("Returns a random password."),
        Command::sub("ACL LOG [count | RESET]", -2, admin, log).doc("Returns or forgets recent refusals."),
        Command::sub("ACL LOAD", 2, admin, load).doc("Replaces the users with those of the ACL file."),
        Command::sub("ACL SAVE", 2, admin, save).doc("Writes the users to the ACL file."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
