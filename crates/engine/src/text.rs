//! Values as text, for reports with so many fields that `core::fmt` would be most of their cost.

use std::borrow::Cow;
use std::fmt::{self, Write};

pub trait Text {
    fn add_to(&self, out: &mut String);
}

macro_rules! text {
    ($($kind:ty),* => |$value:ident, $out:ident| $add:expr) => {$(
        impl Text for $kind {
            fn add_to(&self, $out: &mut String) {
                let $value = self;
                $add
            }
        }
    )*};
}

text!(u8, u16, u32, u64, usize, isize, i32, i64 => |number, out| out.push_str(itoa::Buffer::new().format(*number)));
text!(str, String, Box<str>, Cow<'_, str> => |text, out| out.push_str(text));
text!(f64, fmt::Arguments<'_> => |value, out| _ = write!(out, "{value}"));

impl<T: Text + ?Sized> Text for &T {
    fn add_to(&self, out: &mut String) {
        (**self).add_to(out);
    }
}
