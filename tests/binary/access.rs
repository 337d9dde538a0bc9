use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::server::{Client, EBB, Server, folder, free_port, refusal};

fn log_in(server: &Server, user: &str, password: &str) -> redis::RedisResult<Client> {
    Client::open(&format!("redis://{user}:{password}@127.0.0.1:{}", server.port))
}

#[test]
fn the_acl_file_is_loaded_saved_and_reloaded_whole_or_not_at_all() {
    let files = [("users.acl", "\u{feff}user admin on >a +@all\r\n\r\nuser app on >b ~app:* +get\r\n")];
    let server = Server::start_in(folder(&files), "", "--aclfile users.acl --requirepass c");
    let (mut admin, mut app) = (log_in(&server, "admin", "a").unwrap(), log_in(&server, "app", "b").unwrap());
    assert_eq!(server.connect().attempt::<()>("PING").unwrap_err().code(), Some("NOAUTH"));
    assert_eq!(app.attempt::<()>("GET other").unwrap_err().code(), Some("NOPERM"));

    let path = server.path("users.acl");
    fs::write(&path, "user admin on >a +@all\nuser app on +nosuch\n").unwrap();
    let error = admin.attempt::<()>("ACL LOAD").unwrap_err().to_string();
    assert!(error.contains("users.acl, line 2: user app: '+nosuch'"), "{error}");
    app.run("GET app:1");

    fs::remove_file(&path).unwrap();
    admin.run("ACL SAVE");
    let (text, users) = (fs::read_to_string(&path).unwrap(), admin.get::<Vec<String>>("ACL LIST"));
    assert_eq!(text.lines().collect::<Vec<_>>(), users);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    fs::write(&path, &users[0]).unwrap();
    admin.run("ACL LOAD");
    assert!(app.attempt::<()>("GET app:1").unwrap_err().is_io_error());
}

#[test]
fn config_rewrite_stores_users_as_hashes() {
    let files = [("a.conf", "include b.conf\nrename-command flushall \"\"\n"), ("b.conf", "user included on")];
    let server = Server::start_in(folder(&files), "", "a.conf");
    let mut client = server.connect();
    let password: String = client.get("ACL GENPASS");
    assert!(password.len() == 64 && password != client.get::<String>("ACL GENPASS"));
    client.run(&format!("ACL SETUSER app on >{password} +ping"));
    client.run("CONFIG REWRITE");
    let text = fs::read_to_string(server.path("a.conf")).unwrap();
    assert!(!text.contains(&password));
    client.run("ACL DELUSER included");
    assert!(client.attempt::<()>("CONFIG REWRITE").unwrap_err().to_string().contains("an included file"));

    let restarted = Server::start_in(folder(&[("a.conf", &text), files[1]]), "", "a.conf");
    log_in(&restarted, "app", &password).unwrap().run("PING");
    assert!(restarted.connect().attempt::<()>("FLUSHALL").unwrap_err().to_string().contains("unknown command"));
}

#[test]
fn the_aof_and_a_replica_need_no_rights_and_no_new_names() {
    let renames = "--appendonly yes --rename-command set put --rename-command del drop";
    let (primary, replica) = (Server::start(renames), Server::start("--user default on nopass allkeys +@all -set"));
    replica.follow(&primary);
    let mut client = primary.connect();
    client.rest();
    ["PUT kept 1", "PUT gone 1", "DROP gone", "PUT dead 1 PXAT 1"].into_iter().for_each(|command| client.run(command));
    replica.catch_up(&primary);
    let restarted = Server::start_in(primary.kill(), "", &format!("{renames} --user default on nopass +keys"));
    for server in [replica, restarted] {
        assert_eq!(server.connect().get::<Vec<String>>("KEYS *"), ["kept"]);
    }
}

#[test]
fn a_replica_does_not_log_a_password_that_its_primary_quotes() {
    let (primary, folder) = (Server::start("--rename-command auth login"), folder(&[]));
    let port = primary.port.to_string();
    let arguments = ["--port", &free_port().to_string(), "--masterauth", "hunter2", "--replicaof", "127.0.0.1", &port];
    let mut replica = Command::new(EBB).args(arguments).current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(replica.stdout.take().unwrap()).lines().map_while(Result::ok);
    let line = log.find(|line| line.contains("is down"));
    replica.kill().unwrap();
    replica.wait().unwrap();
    assert!(
        line.as_ref().is_some_and(|line| line.contains("unknown command") && !line.contains("hunter2")),
        "{line:?}"
    );
}

#[test]
fn users_that_cannot_be_loaded_stop_the_start() {
    let files = [("users.acl", "user a on\nuser b on hunter2\n")];
    assert!(
        refusal(&files, &["--aclfile", "users.acl"]).ends_with("users.acl, line 2: user b: rule 2: Syntax error\n")
    );
    assert!(refusal(&files, &["--aclfile", "missing.acl"]).contains("aclfile: cannot read"));
    assert!(refusal(&files, &["--aclfile", "users.acl", "--user", "c"]).contains("keep them in one place"));
    assert!(refusal(&[], &["--user", "c", "--user", "c"]).contains("Duplicate user 'c'"));
}
