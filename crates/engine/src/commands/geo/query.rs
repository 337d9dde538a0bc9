//! The arguments of GEOSEARCH and of the GEORADIUS commands that it replaced.

use ebb_collections::SortedSet;
use ebb_resp::number::parse_f64;
use ebb_store::Key;

use super::area::Shape;
use super::point::Point;
use super::{position, read_point, read_unit};
use crate::commands::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The centre and shape are options.
    Search,
    AroundPoint,
    AroundMember,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Nearest,
    Farthest,
}

#[derive(Default)]
pub struct Query<'a> {
    /// `None` for a member of a key that does not exist.
    pub centre: Option<Point>,
    /// With the meters in the client's unit.
    pub shape: Option<(Shape, f64)>,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first `count` members found will do.
    pub any: bool,
    pub with_distance: bool,
    pub with_hash: bool,
    pub with_point: bool,
    pub destination: Option<Key<'a>>,
    pub stores_distance: bool,
}

impl<'a> Query<'a> {
    /// Reads what follows the source's key.
    pub fn parse(
        args: &mut Args<'a>,
        set: Option<SortedSet>,
        form: Form,
        may_store: bool,
        destination: Option<Key<'a>>,
    ) -> Result<Self> {
        let mut query = Self { destination, ..Self::default() };
        match (form, set) {
            (Form::Search, _) => {}
            (Form::AroundPoint, _) => query.centre = Some(read_point(args)?),
            (Form::AroundMember, _) => query.centre = read_member(args, set)?,
        }
        match (form, query.centre) {
            (Form::Search, _) => {}
            (_, Some(_)) => query.shape = Some(read_circle(args)?),
            (_, None) => _ = (args.bytes()?, args.bytes()?),
        }
        let has_origin = query.read_options(args, set, form == Form::Search, may_store)?;

        let name = || String::from_utf8_lossy(args.request().get(0).unwrap_or_default());
        if query.destination.is_some() && query.details() > 0 {
            let what = if form == Form::Search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(err!("{what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"))
        } else if form == Form::Search && !has_origin {
            Err(err!("exactly one of FROMMEMBER or FROMLONLAT can be specified for {}", name()))
        } else if form == Form::Search && query.shape.is_none() {
            Err(err!("exactly one of BYRADIUS and BYBOX can be specified for {}", name()))
        } else if query.any && query.count.is_none() {
            Err(err!("the ANY argument requires COUNT argument"))
        } else {
            Ok(query)
        }
    }

    /// Returns whether one gave the centre. An option may be repeated, but not mixed with its alternative.
    fn read_options(
        &mut self,
        args: &mut Args<'a>,
        set: Option<SortedSet>,
        is_search: bool,
        may_store: bool,
    ) -> Result<bool> {
        let (mut from_member, mut from_point) = (false, false);
        while let Some(word) = args.word() {
            let by_box = self.shape.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
            match (&*word, args.remaining()) {
                (b"withdist", _) => self.with_distance = true,
                (b"withhash", _) => self.with_hash = true,
                (b"withcoord", _) => self.with_point = true,
                (b"any", _) => self.any = true,
                (b"asc", _) => self.order = Some(Order::Nearest),
                (b"desc", _) => self.order = Some(Order::Farthest),
                (b"count", 1..) => match args.int()? {
                    ..=0 => return Err(err!("COUNT must be > 0")),
                    count => self.count = Some(count as usize),
                },
                (b"store" | b"storedist", 1..) if may_store && !is_search => {
                    (self.destination, self.stores_distance) = (Some(args.key()?), &*word != b"store");
                }
                (b"storedist", _) if may_store && is_search => self.stores_distance = true,
                (b"frommember", 1..) if is_search && !from_point => {
                    (self.centre, from_member) = (read_member(args, set)?, true);
                }
                (b"fromlonlat", 2..) if is_search && !from_member => {
                    (self.centre, from_point) = (Some(read_point(args)?), true);
                }
                (b"byradius", 2..) if is_search && by_box != Some(true) => {
                    self.shape = Some(read_circle(args)?);
                }
                (b"bybox", 3..) if is_search && by_box != Some(false) => {
                    self.shape = Some(read_box(args)?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(from_member || from_point)
    }

    /// How many things the reply tells of each member, besides its name.
    pub fn details(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_point].into_iter().map(usize::from).sum()
    }
}

fn read_member(args: &mut Args, set: Option<SortedSet>) -> Result<Option<Point>> {
    let member = args.bytes()?;
    set.map(|set| position(set, member).ok_or_else(|| err!("could not decode requested zset member"))).transpose()
}

fn read_length(args: &mut Args, name: &str) -> Result<f64> {
    parse_f64(args.bytes()?).ok_or_else(|| err!("need numeric {name}"))
}

fn read_circle(args: &mut Args) -> Result<(Shape, f64)> {
    let radius = read_length(args, "radius")?;
    if radius < 0.0 {
        return Err(err!("radius cannot be negative"));
    }
    read_unit(args).map(|unit| (Shape::Circle { radius: radius * unit }, unit))
}

fn read_box(args: &mut Args) -> Result<(Shape, f64)> {
    let (width, height) = (read_length(args, "width")?, read_length(args, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(err!("height or width cannot be negative"));
    }
    read_unit(args).map(|unit| (Shape::Box { width: width * unit, height: height * unit }, unit))
}
