//! As much of `redis-cli` as the docs use, so that `cargo test` needs no Redis.

use std::fs;

use ebb_resp::words::quote;
use redis::Value;

use super::terminal::{Output, Terminal};
use crate::tls::{client_config, is_served};

pub fn run(terminal: &mut Terminal, arguments: &str) -> Output {
    let (folder, words) = (terminal.folder.path().to_owned(), shlex::split(arguments).unwrap());
    let mut query = |words: &[&str]| {
        let reply = redis::Cmd::new().arg(words).query(&mut terminal.server().connect().0);
        reply.map_err(|error| format!("(error) {error}"))
    };
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--tls", "--cacert", ca, "--cert", cert, "--key", key, "PING"] => {
            let [ca, cert, key] = [ca, cert, key].map(|name| fs::read_to_string(folder.join(name)).unwrap());
            let is_served = is_served(terminal.tls_port, &client_config(&ca, Some([cert, key])));
            if is_served { Ok("PONG".into()) } else { Err("the server refused".into()) }
        }
        ["MONITOR", ">", file] => {
            fs::write(folder.join(file), monitor(terminal)).unwrap();
            Ok(String::new())
        }
        ["--raw", ref command @ ..] => query(command).map(|reply| redis::from_redis_value(reply).unwrap()),
        ref command => query(command).map(|reply| show(&reply)),
    }
}

/// What MONITOR shows of a little traffic.
fn monitor(terminal: &mut Terminal) -> String {
    let (mut watcher, mut client) = (terminal.server().connect(), terminal.server().connect());
    let mut text = watcher.get::<String>("MONITOR") + "\n";
    for command in ["GET a", "SET a 1 EX 60", "GET a"] {
        client.run(command);
        text += &(show(&watcher.0.recv_response().unwrap()) + "\n");
    }
    text
}

fn show(reply: &Value) -> String {
    match reply {
        Value::Okay => "OK".into(),
        Value::Nil => "(nil)".into(),
        Value::Int(number) => format!("(integer) {number}"),
        Value::SimpleString(text) => text.clone(),
        Value::BulkString(bytes) => quote(bytes),
        Value::Array(items) => {
            let width = items.len().to_string().len();
            let indent = format!("\n{:width$}  ", "");
            let item = |(number, item)| format!("{number:width$}) {}", show(item).replace('\n', &indent));
            (1..).zip(items).map(item).collect::<Vec<_>>().join("\n")
        }
        other => panic!("no example has had a reply like {other:?}"),
    }
}
