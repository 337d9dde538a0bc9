//! Every command, over many shapes of data and kinds of client, sorted by its ratio to the faster peer.

mod rows;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;

use super::Group;
use super::lab::{Lab, Product, quantile};
use super::link::Address;
use super::load::{Audience, Crowd, Length, Load, Tape};
use super::report::{self, Table, Unit};
use crate::server::{Server, free_port};
use crate::wire::Requests;
use rows::{Row, Rows, Template, Writer};

pub const GROUP: Group = Group { name: "wide", title: "Every command", benchmarks: &[("matrix", matrix)] };

const ROUNDS: usize = 3;
const ROUND_MILLIS: usize = 70;
/// Bounds on a tape, which should not come round while the processor's caches remember it.
const TAPE_OPERATIONS: std::ops::RangeInclusive<usize> = 10_000..=1_000_000;
const TAPE_BYTES: usize = 100 << 20;

/// A server that listens in every way.
struct Contender {
    name: &'static str,
    server: Server,
    tls: Address,
    folder: TempDir,
}

impl Contender {
    fn start(product: &Product) -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        fs::write(folder.path().join("crt"), identity.cert.pem())?;
        fs::write(folder.path().join("key"), identity.signing_key.serialize_pem())?;
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone())?;
        #[expect(deprecated, reason = "it is the provider that Ebb has")]
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        let tls = Address::Tls(port, Arc::new(config));
        let server = product.start_pinned(&format!(
            "--unixsocket {0}/socket --tls-port {port} --tls-cert-file {0}/crt --tls-key-file {0}/key --tls-auth-clients no",
            folder.path().display()
        ))?;
        Ok(Self { name: product.name, server, tls, folder })
    }

    fn fill(&self, lab: &Lab, row: &Row) -> Result<()> {
        let (mut client, mut writer) = (self.server.connect()?, Writer::new(row, |size| lab.scaled(size)));
        client.run("FLUSHALL SYNC")?;
        for &text in &row.fills {
            let template = Template::parse(text)?;
            let keys = if text.contains("{key}") { writer.keys } else { 1 };
            let is_for_members = ["{member}", "{index}", "{id}"].iter().any(|word| text.contains(word));
            let members = if is_for_members { writer.members } else { 1 };
            client.load(0..keys * members, |out, at| writer.write(&template, at / members, at % members, out))?;
        }
        Ok(())
    }

    fn has_commands(&self, row: &Row) -> Result<bool> {
        let words: Vec<_> = ["COMMAND", "INFO"].into_iter().chain(row.commands()).collect();
        Ok(!self.server.connect()?.call(&words)?.items().iter().any(|item| item.items().is_empty()))
    }

    fn crowd<'a>(&self, row: &Row, [hello, listen]: &'a [Requests; 2]) -> Crowd<'a> {
        Crowd {
            address: match row.option("over") {
                "unix" => Address::Unix(self.folder.path().join("socket")),
                "tls" => self.tls.clone(),
                _ => Address::Tcp(self.server.port),
            },
            connections: row.number("connections"),
            greeting: (row.number("resp") == 3).then_some(hello),
            reconnects: row.option("reconnect") == "yes",
            audience: match (row.number("subscribers"), row.number("consumers")) {
                (0, 0) => None,
                (0, count) => Some(Audience::Consumers(count, listen)),
                (count, _) => Some(Audience::Subscribers(count, listen)),
            },
        }
    }
}

fn tape(lab: &Lab, row: &Row) -> Result<Tape> {
    let (mut template, mut writer) = (Template::parse(row.operation)?, Writer::new(row, |size| lab.scaled(size)));
    template.put_inside(row.option("inside"));
    let mut one = Requests::default();
    writer.write_any(&template, &mut one);
    let operations = (writer.keys * writer.members).clamp(*TAPE_OPERATIONS.start(), *TAPE_OPERATIONS.end());
    let batch = (row.number("pipeline") / template.commands()).max(1);
    Ok(Tape::new(operations.min(TAPE_BYTES / one.bytes().len()), batch, |out, _| writer.write_any(&template, out)))
}

fn measure(lab: &Lab, contenders: &[Contender], row: &Row) -> Result<report::Row> {
    let tape = tape(lab, row)?;
    let requests = ["HELLO 3", row.listen].map(|line| {
        let mut requests = Requests::default();
        requests.push(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
        requests
    });
    let mut loads = Vec::new();
    for contender in contenders {
        if contender.has_commands(row)? {
            let load = Load::with(&contender.server, &tape, contender.crowd(row, &requests))?;
            loads.push((contender.name, load, Vec::new()));
        }
    }
    let time = lab.millis(ROUND_MILLIS * row.number("connections").div_ceil(1000));
    // The first round only warms up.
    for length in std::iter::once(time / 3).chain(std::iter::repeat_n(time, lab.rounds(ROUNDS))) {
        for (name, load, rates) in &mut loads {
            rates.push(load.run(Length::Time(length)).context(*name)?.rate());
        }
    }
    let values = loads.into_iter().map(|(name, _, rates)| (name, quantile(rates.into_iter().skip(1), 0.5))).collect();
    Ok(report::Row { measure: Unit::Rate.of(row.name()).times_better_peer(1.0), values })
}

fn matrix(lab: &Lab, table: &mut Table) -> Result<()> {
    let (contenders, mut data, mut results) = (lab.each(Contender::start)?, None, Vec::new());
    let Rows { timed, untimed } = Rows::read();
    for row in timed {
        if !lab.rows.is_empty() && !lab.rows.iter().any(|text| format!("{} {}", row.family, row.name()).contains(text))
        {
            continue;
        }
        if data.replace(row.data()) != Some(row.data()) {
            contenders.iter().try_for_each(|contender| contender.fill(lab, &row).context(contender.name))?;
        }
        match measure(lab, &contenders, &row) {
            Ok(result) => results.push((result.ratio().unwrap_or(f64::NAN), result, row)),
            Err(error) => table.note(format!("**{} failed**: {error:#}", row.name())),
        }
    }
    results.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut families = BTreeMap::<_, Vec<f64>>::new();
    for (ratio, _, row) in results.iter().filter(|(ratio, ..)| !ratio.is_nan()) {
        let kind = if row.number("pipeline") > 1 { "all pipelined" } else { "all unpipelined" };
        [kind, row.family].into_iter().for_each(|name| families.entry(name).or_default().push(*ratio));
    }
    for (family, ratios) in families {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        table.note(format!("{family}: {} rows, geometric mean {mean:.2}x, worst {:.2}x", ratios.len(), ratios[0]));
    }
    table.note(format!("Not timed here: {}", untimed.join(", ")));
    table.add(results.into_iter().map(|(_, result, _)| result));
    Ok(())
}
