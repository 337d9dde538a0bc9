//! What operators point at a server: Redis's own tools, an exporter, and stock configuration files.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{fleet, output_of, start_ebb};
use crate::server::Server;
use crate::{client, install};

/// Given Ebb's binary and a number of workers.
type Check = fn(&Path, usize) -> Result<()>;

pub const TOOLS: [(&str, Check); 9] = [
    ("redis-cli", redis_cli),
    ("redis-benchmark", redis_benchmark),
    ("redis-cli-tls", super::tls::redis_tools),
    ("exporter", exporter),
    ("backup", fleet::backup),
    ("sentinel", fleet::sentinel),
    ("nutcracker", fleet::nutcracker),
    ("debian-conf", debian_conf),
    ("upstream-conf", upstream_conf),
];

pub fn expect(output: &str, wanted: &[&str], unwanted: &[&str]) -> Result<()> {
    for text in wanted {
        ensure!(output.contains(text), "{output}\nthis lacks `{text}`");
    }
    for text in unwanted {
        ensure!(!output.contains(text), "{output}\nthis has `{text}`");
    }
    Ok(())
}

fn redis_tool(program: &str, server: &Server, options: &str) -> Result<String> {
    let mut tool = Command::new(install::redis(program)?);
    tool.args(["-h", "127.0.0.1", "-p", &server.port.to_string()]);
    output_of(tool.args(options.split(' ')))
}

fn redis_cli(ebb: &Path, workers: usize) -> Result<()> {
    let server = start_ebb(ebb, workers)?;
    let mut client = server.connect()?;
    client.run("CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0")?;
    client.load(0..500, |out, index| out.push(&[b"SET", format!("k{index}").as_bytes(), b"v"]))?;
    client.run(&format!("SET page {}", "x".repeat(5000)))?;
    for line in ["RPUSH l a b c", "HSET h a 1", "SADD s a b", "ZADD z 1 a", "XADD x * a 1"] {
        client.run(line)?;
    }
    client.load(0..100, |out, _| out.push(&[b"GET", b"k7"]))?;

    let page = r#"Biggest string found "page" has"#;
    let sizes = [page, "5000 bytes", "3 items", "1 fields", "2 members", "1 entries", "506 keys"];
    let reports: [(_, &[_]); 3] = [
        ("--bigkeys", &sizes),
        ("--memkeys", &[page, "506 keys"]),
        ("--hotkeys", &["hot key found with counter: 10", r#"keyname: "k7""#]),
    ];
    reports.iter().try_for_each(|(option, wanted)| {
        expect(&redis_tool("redis-cli", &server, option)?, wanted, &["Warning", "rror"])
    })
}

fn redis_benchmark(ebb: &Path, workers: usize) -> Result<()> {
    let server = start_ebb(ebb, workers)?;
    for options in ["--csv -n 2000", "--csv -n 2000 -3 -P 16 -r 1000"] {
        let output = redis_tool("redis-benchmark", &server, options)?;
        expect(&output, &["PING_INLINE", "LRANGE_600", "MSET", "XADD"], &["WARNING", "rror"])?;
    }
    let counted = server.connect()?.run("GET counter:__rand_int__")?.to_string();
    ensure!(counted == "2000", "2000 INCRs counted to {counted}");
    Ok(())
}

fn exporter(ebb: &Path, workers: usize) -> Result<()> {
    const PACKAGE: &str = "prometheus-redis-exporter";
    let program = install::debian(&[PACKAGE])?.join("usr/bin").join(PACKAGE);
    let server = start_ebb(ebb, workers)?;
    let mut client = server.connect()?;
    for line in ["CONFIG SET maxmemory 100000000", "SET a 1 EX 1000", "SET b 2", "GET a", "GET c"] {
        client.run(line)?;
    }
    let exporter = Server::listening(&[], |port| {
        let mut command = Command::new(program);
        command.arg(format!("--redis.addr=redis://127.0.0.1:{}", server.port));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        command
    })?;
    let (mut socket, mut metrics) = (client::connect(exporter.port)?, String::new());
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    socket.read_to_string(&mut metrics)?;
    let wanted = [
        "\nredis_up 1\n",
        "\nredis_exporter_last_scrape_error{err=\"\"} 0\n",
        "\nredis_db_keys{db=\"db0\"} 2\n",
        "\nredis_db_keys_expiring{db=\"db0\"} 1\n",
        "\nredis_commands_total{cmd=\"set\"} 2\n",
        "\nredis_keyspace_hits_total 1\n",
        "\nredis_keyspace_misses_total 1\n",
        "\nredis_config_maxmemory 1e+08\n",
        "\nredis_memory_used_bytes ",
        "\nredis_connected_clients 2\n",
    ];
    expect(&metrics, &wanted, &[])?;
    expect(&exporter.process.output(), &[], &["level=error"])
}

fn debian_conf(ebb: &Path, workers: usize) -> Result<()> {
    stock_conf(ebb, workers, &install::debian(&["redis-server"])?.join("etc/redis/redis.conf"))
}

fn upstream_conf(ebb: &Path, workers: usize) -> Result<()> {
    let conf = install::redis("redis-server")?.with_file_name("../etc/redis.conf");
    stock_conf(ebb, workers, &conf)
}

/// The file is unchanged. Flags keep the server in the foreground and out of the system's folders.
fn stock_conf(ebb: &Path, workers: usize, conf: &Path) -> Result<()> {
    let mut command = Command::new(ebb);
    command.arg(conf).args(["--io-threads", &workers.to_string(), "--daemonize", "no"]);
    let folder = tempfile::tempdir()?;
    command.args(["--logfile", "", "--pidfile", "", "--dir"]).arg(folder.path());
    let server = Server::launch(command, &[])?;
    let mut client = server.connect()?;
    client.run("SET greeting hello")?;
    expect(&client.run("GET greeting")?.to_string(), &["hello"], &[])?;
    expect(&client.run("INFO server")?.to_string(), &["redis.conf"], &[])
}
