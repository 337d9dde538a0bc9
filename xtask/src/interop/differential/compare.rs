//! Plays one sequence to both servers, and finds the first difference.

use anyhow::{Context, Result};
use ebb_resp::{Frame, Protocol};

use super::command::{Command, Step};
use super::normal::{self, items_mut};
use super::picks;
use super::session::Session;
use crate::server::Server;

/// The templates write to no others.
pub const DATABASES: [&str; 3] = ["0", "1", "2"];

#[derive(Default)]
pub struct Difference {
    /// How many steps ran.
    pub steps: usize,
    /// The name of the command that is most likely at fault.
    pub suspect: String,
    /// What to run after the steps to see it, if it lies in the contents.
    pub reads: Step,
    pub description: String,
    /// Ebb stopped answering.
    pub is_fatal: bool,
}

impl Difference {
    fn new(suspect: String, description: String) -> Self {
        Self { suspect, description, ..Self::default() }
    }
}

pub fn first_difference(
    ebb: &Server,
    redis: &Server,
    protocol: Protocol,
    steps: &[Step],
) -> Result<Option<Difference>> {
    let mut pair = Pair {
        ebb: Session::start(ebb, protocol).context("Ebb")?,
        redis: Session::start(redis, protocol).context("Redis")?,
    };
    for (index, step) in steps.iter().enumerate() {
        if let Some(difference) = pair.play(step)? {
            return Ok(Some(Difference { steps: index + 1, ..difference }));
        }
    }
    for database in DATABASES {
        let select = Command::new(["SELECT", database]);
        pair.redis.client.call(&select.words)?;
        for read in pair.reads_of_all_keys()? {
            let reads = if database == "0" { vec![read] } else { vec![select.clone(), read] };
            if let Some(difference) = pair.play(&reads)? {
                let suspect = main_name(steps.last().unwrap_or(&reads));
                return Ok(Some(Difference { steps: steps.len(), suspect, reads, ..difference }));
            }
        }
    }
    Ok(None)
}

/// The command that a step is there to try. The fixed ones around it only set the scene.
fn main_name(step: &[Command]) -> String {
    step.iter().rfind(|command| !command.fixed).unwrap_or(&step[0]).name()
}

struct Pair<'a> {
    ebb: Session<'a>,
    redis: Session<'a>,
}

impl Pair<'_> {
    fn play(&mut self, step: &[Command]) -> Result<Option<Difference>> {
        let show = || step.iter().map(Command::to_string).collect::<Vec<_>>().join("\n");
        let mut redis = self.redis.play(step, 0).with_context(|| format!("Redis failed on\n{}", show()))?;
        let messages = redis.get(step.len()).map_or(0, |rest| rest.items().len() - 1);
        let mut ebb = match self.ebb.play(step, messages) {
            Ok(replies) => replies,
            Err(error) => {
                let difference = Difference::new(main_name(step), format!("Ebb: {error:#}"));
                return Ok(Some(Difference { is_fatal: true, ..difference }));
            }
        };
        let mut queued = Vec::new();
        for (command, (ebb, redis)) in step.iter().zip(ebb.iter_mut().zip(&mut redis)) {
            if command.name() == "exec" {
                let results = items_mut(ebb).iter_mut().zip(items_mut(redis));
                for (command, (ebb, redis)) in queued.drain(..).zip(results) {
                    normal::reconcile(command, ebb, redis);
                    if ebb != redis {
                        return Ok(Some(blame(command, ebb, redis)));
                    }
                }
            } else if matches!(redis, Frame::Status(text) if text == b"QUEUED") {
                queued.push(command);
            } else if command.on_second_connection {
                for (ebb, redis) in items_mut(ebb).iter_mut().zip(items_mut(redis)) {
                    normal::reconcile(command, ebb, redis);
                }
            } else {
                picks::reconcile(command, ebb, redis, &mut self.redis.client)?;
                normal::reconcile(command, ebb, redis);
            }
            if ebb != redis {
                return Ok(Some(blame(command, ebb, redis)));
            }
        }
        // What is left came on the second connection, and may be the reply to a blocked pop.
        ebb.iter_mut().chain(&mut redis).for_each(normal::unsign_zeros);
        Ok(ebb.last().zip(redis.last()).filter(|(ebb, redis)| ebb != redis).map(|(ebb, redis)| {
            let description = format!("then, on the second connection\n{}", contrast(ebb, redis));
            Difference::new(main_name(step), description)
        }))
    }

    /// Commands that show all that the selected database holds.
    fn reads_of_all_keys(&mut self) -> Result<Vec<Command>> {
        let redis = &mut self.redis.client;
        let mut reads = vec![Command::new(["KEYS", "*"])];
        for key in bulks(&redis.run("KEYS *")?) {
            let read = |before: &str, after: &str| {
                let words = |text: &str| Command::new(text.split_whitespace()).words;
                Command::new([words(before), vec![key.clone()], words(after)].concat())
            };
            let mut ask = |before, after| redis.call(&read(before, after).words);
            reads.push(match ask("TYPE", "")?.to_string().as_str() {
                // The same registers have more than one sparse form.
                "string" if ask("GETRANGE", "0 3")?.to_string() == "HYLL" => read("PFCOUNT", ""),
                "string" => read("GET", ""),
                "list" => read("LRANGE", "0 -1"),
                "set" => read("SMEMBERS", ""),
                "zset" => read("ZRANGE", "0 -1 WITHSCORES"),
                "hash" => read("HGETALL", ""),
                _ => read("XINFO STREAM", "FULL COUNT 0"),
            });
            reads.push(read("PEXPIRETIME", ""));
            let fields = bulks(&ask("HKEYS", "")?);
            if !fields.is_empty() {
                let mut deadlines = read("HPEXPIRETIME", &format!("FIELDS {}", fields.len()));
                deadlines.words.extend(fields);
                reads.push(deadlines);
            }
        }
        Ok(reads)
    }
}

/// The strings in an aggregate, sorted.
pub fn bulks(reply: &Frame) -> Vec<Vec<u8>> {
    let bytes = |item: &Frame| if let Frame::Bulk(bytes) = item { Some(bytes.clone()) } else { None };
    let mut bulks: Vec<_> = reply.items().iter().filter_map(bytes).collect();
    bulks.sort();
    bulks
}

fn blame(command: &Command, ebb: &Frame, redis: &Frame) -> Difference {
    let name = command.relayed().as_ref().unwrap_or(command).name();
    let description = format!("replies to {}\n{}", name.to_uppercase(), contrast(ebb, redis));
    Difference::new(name, description)
}

/// Both replies, cut down to the part around their first difference.
pub fn contrast(ebb: &Frame, redis: &Frame) -> String {
    const CONTEXT: usize = 150;
    let (ebb, redis) = (format!("{ebb:?}"), format!("{redis:?}"));
    let same = ebb.bytes().zip(redis.bytes()).take_while(|(ebb, redis)| ebb == redis).count();
    let cut = |text: &str| {
        let (start, end) = (same.saturating_sub(CONTEXT), text.len().min(same + CONTEXT));
        let dots = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{}{}", dots(start > 0), &text[start..end], dots(end < text.len()))
    };
    format!("  Ebb:   {}\n  Redis: {}", cut(&ebb), cut(&redis))
}
