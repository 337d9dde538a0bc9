//! The dashboard's data: replies of MEMORY subcommands, as JSON.

use ebb_resp::{Frame, words};
use oxhttp::model::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Refusal;
use super::client::Client;

/// What follows the `?` of an address.
pub struct Query<'a>(pub &'a str);

impl Query<'_> {
    /// Bytes, since a key need not be text.
    fn get(&self, name: &str) -> Option<Vec<u8>> {
        let value = self.0.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(percent_decode_str(&value.replace('+', " ")).collect())
    }
}

/// Each part is a `value` or an `error`, so that a user who may see only some gets those.
pub fn insight(client: &mut Client, query: &Query) -> Result<Value, Refusal> {
    let depth = query.get("depth").unwrap_or(b"1".into());
    let mut part = |words: &[&[u8]]| match client.run(words) {
        Ok(reply) => Ok(json!({ "value": to_json(&reply) })),
        Err(Refusal(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN, why)) => Ok(json!({ "error": why })),
        Err(refusal) => Err(refusal),
    };
    Ok(json!({
        "curve": part(&[b"MEMORY", b"CURVE"])?,
        "advice": part(&[b"MEMORY", b"ADVISE"])?,
        "expiries": part(&[b"MEMORY", b"EXPIRIES"])?,
        "prefixes": part(&[b"MEMORY", b"PREFIXES", b"DEPTH", &depth])?,
    }))
}

pub fn why(client: &mut Client, query: &Query) -> Result<Value, Refusal> {
    let typed = query.get("key").ok_or_else(|| Refusal(StatusCode::BAD_REQUEST, "Give a key, as ?key=name.".into()))?;
    let key = match words::split(&typed) {
        Ok(mut words) if typed.starts_with(b"\"") && words.len() == 1 => words.remove(0),
        _ => typed,
    };
    if let Some(db) = query.get("db").filter(|db| db != b"0") {
        client.run(&[b"SELECT", &db])?;
    }
    Ok(json!({ "key": shown(&key), "story": to_json(&client.run(&[b"MEMORY", b"WHY", &key])?) }))
}

/// Plain text as it is. Anything else is quoted as `redis-cli` does, which [`why`] reads back.
fn shown(bytes: &[u8]) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || letter.is_ascii_graphic() || letter == ' ';
    let text = str::from_utf8(bytes).ok().filter(|text| !text.starts_with('"') && text.trim() == *text);
    text.filter(|text| text.chars().all(is_plain)).map_or_else(|| words::quote(bytes), str::to_owned)
}

fn to_json(frame: &Frame) -> Value {
    match frame {
        Frame::Int(number) => json!(number),
        Frame::Double(_) => json!(frame.to_string().parse::<f64>().ok()),
        Frame::Bulk(bytes) => json!(shown(bytes)),
        Frame::Array(items) => items.iter().map(to_json).collect(),
        Frame::Map(items) => items.chunks(2).map(|pair| (pair[0].to_string(), to_json(&pair[1]))).collect(),
        _ => json!(frame.to_string()),
    }
}
