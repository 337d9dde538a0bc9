//! ZUNION, ZINTER, ZDIFF and their kin, whose sources may also be sets.

use ebb_collections::Scored;
use ebb_resp::number::parse_f64;

use super::SortedSets;
use crate::commands::algebra::{self, Aggregate, Operands, Operation, Staged};
use crate::commands::members::write_members;
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;

const AGGREGATES: [(&str, Aggregate); 4] =
    [("sum", Aggregate::Sum), ("min", Aggregate::Min), ("max", Aggregate::Max), ("count", Aggregate::Count)];

fn operands(db: &mut Keyspace, args: &mut Args) -> Result<Operands> {
    let count = args.int()?;
    if count < 1 {
        return Err(err!("at least 1 input key is needed for '{}' command", db.env.command.name));
    }
    Operands::read(db, &args.keys(count as usize)?, Kind::SortedSet)
}

/// The members of the result in no order, and whether WITHSCORES was given.
fn evaluate<'a>(
    db: &'a mut Keyspace,
    args: &mut Args,
    operation: Operation,
    is_stored: bool,
) -> Result<(Vec<Scored<'a>>, bool)> {
    let (mut operands, mut with_scores) = (operands(db, args)?, false);
    let is_weighted = operation != Operation::Difference;
    while let Some(word) = args.word() {
        match &*word {
            b"weights" if is_weighted && args.remaining() >= operands.weights.len() => {
                for weight in &mut operands.weights {
                    *weight = parse_f64(args.bytes()?).ok_or_else(|| err!("weight value is not a float"))?;
                }
            }
            b"aggregate" if is_weighted => operands.aggregate = args.choice(&AGGREGATES)?,
            b"withscores" if !is_stored => with_scores = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((operands.apply(db, operation), with_scores))
}

pub fn read(cx: &mut Context, args: &mut Args, operation: Operation) -> Result {
    let (mut members, with_scores) = evaluate(cx.db, args, operation, false)?;
    members.sort_unstable_by(Scored::order);
    write_members::<SortedSets>(cx.reply, members.into_iter(), with_scores);
    Ok(())
}

pub fn store(cx: &mut Context, args: &mut Args, operation: Operation) -> Result {
    let destination = args.key()?;
    let (members, _) = evaluate(cx.db, args, operation, true)?;
    Staged::from_iter(members).store(cx, destination, Kind::SortedSet)
}

pub fn count_common(cx: &mut Context, args: &mut Args) -> Result {
    let operands = operands(cx.db, args)?;
    let limit = algebra::limit(args)?;
    cx.reply.count(operands.count_common(cx.db, limit));
    Ok(())
}
