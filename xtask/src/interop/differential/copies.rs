//! Random commands go to a primary. Its replicas, and servers that load its files, must then hold the same data.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use ebb_resp::{Frame, Protocol};
use fastrand::Rng;

use super::compare::{DATABASES, bulks};
use super::generate::Templates;
use super::session::Session;
use super::{Options, STEPS_PER_ROUND};
use crate::client::Client;
use crate::install;
use crate::interop::Tally;
use crate::server::Server;

/// The groups that write nothing worth copying.
const PASSED_OVER: [&str; 5] = ["acl", "server", "tracking", "pubsub", "lcs"];

const THOROUGH: [&str; 5] = ["mixed", "databases", "field-expiry", "functions", "long-streams"];

pub fn run(ebb: &Path, options: &Options, tally: &mut Tally) -> Result<()> {
    let (redis, valkey, templates) = (install::redis("redis-server")?, install::valkey()?, Templates::load()?);
    let (ebb, redis, valkey) = (("Ebb", ebb), ("Redis", &*redis), ("Valkey", &*valkey));
    for (primary, others) in [(ebb, &[ebb, redis, valkey][..]), (redis, &[ebb]), (valkey, &[ebb])] {
        let names: Vec<_> = others.iter().map(|other| other.0).collect();
        let name = format!("copies: from {} to {}", primary.0, names.join(", "));
        tally.check(&name, || check(primary, others, &templates, options));
    }
    Ok(())
}

type Program<'a> = (&'a str, &'a Path);

fn check(source: Program, others: &[Program], templates: &Templates, options: &Options) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let primary = Server::start(
        source.1,
        &format!("--appendonly yes --auto-aof-rewrite-percentage 0 --io-threads 2 --dir {}", folder.path().display()),
        &[],
    )?;
    let replicas = others.iter().map(|other| Server::start(other.1, "", &[])).collect::<Result<Vec<_>>>()?;
    replicas.iter().try_for_each(|replica| replica.follow(&primary))?;
    let (mut rng, mut client) = (Rng::with_seed(options.seed), primary.connect()?);
    for group in templates.groups.iter().filter(|group| !PASSED_OVER.contains(&group.as_str())) {
        for round in 0..options.rounds.div_ceil(15) {
            let (mut session, syncs) = (Session::start(&primary, Protocol::Resp2)?, client.info("stats", "sync_full")?);
            let steps =
                [vec![templates.step("start", &mut rng)?], templates.sequence(group, STEPS_PER_ROUND, &mut rng)?];
            for step in steps.iter().flatten().filter(|step| source.0 != "Valkey" || !step.iter().any(valkey_differs)) {
                session.play(step, 0)?;
            }
            // A full sync with a peer takes seconds.
            let (is_thorough, expected) = (round == 0 && THOROUGH.contains(&group.as_str()), contents(&mut client)?);
            let compare = |server: &Server, what: &str| {
                same(&expected, &contents(&mut server.connect()?)?)
                    .with_context(|| format!("{what}, after {group}{}", server.last_lines()))
            };
            for (replica, (name, _)) in replicas.iter().zip(others) {
                replica.catch_up(&primary)?;
                ensure!(client.info("stats", "sync_full")? == syncs, "{group} broke a link{}", replica.last_lines());
                compare(replica, &format!("{name} as a replica"))?;
            }
            for (replica, (name, _)) in replicas.iter().zip(others).filter(|_| is_thorough) {
                replica.connect()?.run("REPLICAOF NO ONE")?;
                replica.follow(&primary)?;
                compare(replica, &format!("{name} from a full sync"))?;
            }
            for &(name, binary) in others.iter().filter(|_| is_thorough) {
                compare(&load(binary, folder.path(), "yes")?.0, &format!("{name} from the AOF"))?;
                primary.wait_until("a save", || Ok(client.run("SAVE").is_ok()))?;
                // Valkey reads no file with field deadlines in Redis's form.
                if name != "Valkey"
                    || client.run("INFO keyspace")?.to_string().lines().skip(1).all(|db| db.ends_with("subexpiry=0"))
                {
                    compare(&load(binary, folder.path(), "no")?.0, &format!("{name} from the snapshot"))?;
                }
            }
        }
    }
    Ok(())
}

/// Given a negative offset into a large sorted set, Valkey stores members where Redis and Ebb store none.
fn valkey_differs(command: &super::command::Command) -> bool {
    command.name() == "zrangestore"
        && command.words.windows(2).any(|pair| pair[0].eq_ignore_ascii_case(b"LIMIT") && pair[1].starts_with(b"-"))
}

/// Starts a server on a copy of a folder.
fn load(binary: &Path, folder: &Path, appendonly: &str) -> Result<(Server, tempfile::TempDir)> {
    let copy = tempfile::tempdir()?;
    crate::process::run(Command::new("cp").arg("-R").arg(folder.join(".")).arg(copy.path()))?;
    let server = Server::start(binary, &format!("--appendonly {appendonly} --dir {}", copy.path().display()), &[])?;
    server.rest().map(|()| (server, copy))
}

/// Questions about the data, with their answers.
type Contents = BTreeMap<String, String>;

fn same(expected: &Contents, found: &Contents) -> Result<()> {
    let Some(question) = expected.keys().chain(found.keys()).find(|&it| expected.get(it) != found.get(it)) else {
        return Ok(());
    };
    let [expected, found] = [expected, found].map(|contents| contents.get(question).map_or("nothing", String::as_str));
    bail!("{question}\n  primary: {expected:.600}\n  copy:    {found:.600}")
}

/// All that a server holds, but for what depends on its clock or its encodings.
fn contents(client: &mut Client) -> Result<Contents> {
    let mut contents = Contents::new();
    for db in DATABASES {
        client.run(&format!("SELECT {db}"))?;
        for key in bulks(&client.run("KEYS *")?) {
            let mut ask = |before: &str, after: &[&[u8]]| {
                client.call(
                    &before
                        .split(' ')
                        .map(str::as_bytes)
                        .chain([&key[..]])
                        .chain(after.iter().copied())
                        .collect::<Vec<_>>(),
                )
            };
            let mut note = |question: &str, answer: String| {
                _ = contents.insert(format!("{db} {} {question}", key.escape_ascii()), answer)
            };
            let sorted = |reply: Frame, width| {
                let mut parts: Vec<_> = reply.items().chunks(width).map(|part| format!("{part:?}")).collect();
                parts.sort();
                parts.concat()
            };
            note("PEXPIRETIME", ask("PEXPIRETIME", &[])?.to_string());
            match ask("TYPE", &[])?.to_string().as_str() {
                "string" if ask("GETRANGE", &[b"0", b"3"])?.to_string() == "HYLL" => {
                    note("PFCOUNT", ask("PFCOUNT", &[&key])?.to_string())
                }
                "string" => note("GET", format!("{:?}", ask("GET", &[])?)),
                "list" => note("LRANGE", format!("{:?}", ask("LRANGE", &[b"0", b"-1"])?)),
                "set" => note("SMEMBERS", sorted(ask("SMEMBERS", &[])?, 1)),
                "zset" => {
                    let score = |score: &Frame| score.to_string().parse::<f64>().map(|score| score + 0.0);
                    let members = ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"])?;
                    note(
                        "ZRANGE",
                        members.items().chunks(2).map(|it| format!("{:?} {:?} ", it[0], score(&it[1]))).collect(),
                    );
                }
                "hash" => {
                    note("HGETALL", sorted(ask("HGETALL", &[])?, 2));
                    for field in bulks(&ask("HKEYS", &[])?) {
                        let deadline = ask("HPEXPIRETIME", &[b"FIELDS", b"1", &field])?.to_string();
                        if deadline != "[-1]" {
                            note(&format!("HPEXPIRETIME {}", field.escape_ascii()), deadline);
                        }
                    }
                }
                _ => {
                    note("XRANGE", format!("{:?}", ask("XRANGE", &[b"-", b"+"])?));
                    for group in ask("XINFO GROUPS", &[])?.items() {
                        let Frame::Bulk(name) = &group.items()[1] else { bail!("XINFO GROUPS gave {group}") };
                        let pending = ask("XPENDING", &[name, b"-", b"+", b"100000"])?;
                        let pending =
                            pending.items().iter().map(|it| [0, 1].map(|field| it.items()[field].to_string()));
                        note(
                            &format!("group {}", name.escape_ascii()),
                            format!("{} {:?}", group.items()[7], pending.collect::<Vec<_>>()),
                        );
                    }
                }
            }
        }
    }
    let libraries = client.run("FUNCTION LIST WITHCODE")?;
    contents
        .extend(libraries.items().iter().map(|it| (format!("library {}", it.items()[1]), it.items()[7].to_string())));
    Ok(contents)
}
