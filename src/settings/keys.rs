//! Reading a table whose keys belong to several structs, as `[cluster]` and `[[cloud]]` have those of their driver.

use serde::de::value::Error;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use toml::Table;

use super::document::Problem;

/// Reads the table at `key`, which is empty for the whole file.
pub fn read_table<T: DeserializeOwned>(key: &str, table: Table) -> Result<T, Problem> {
    serde_path_to_error::deserialize(table).map_err(|error| {
        let key = format!("{key}.{}", error.path());
        Problem::new(key.trim_matches('.'), in_plain_words(error.inner().message()))
    })
}

/// serde names what it expected by its type in Rust.
fn in_plain_words(message: &str) -> String {
    let plain = [
        ("expected u32", "expected a whole number from 0 to 4294967295"),
        ("expected a nonzero u32", "expected a whole number from 1 to 4294967295"),
        ("expected f64", "expected a number"),
        ("expected a sequence", "expected a list"),
        ("expected a map", "expected a table"),
    ];
    plain.into_iter().fold(message.to_owned(), |message, (rust, words)| message.replace(rust, words))
}

pub struct Keys<'a> {
    table: &'a str,
    left: Table,
    known: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub fn new(table: &'a str, keys: Table) -> Self {
        Self { table, left: keys, known: Vec::new() }
    }

    /// Takes out the keys that `T` has.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, Problem> {
        let fields = fields_of::<T>();
        self.known.extend(fields);
        read_table(self.table, fields.iter().filter_map(|&field| self.left.remove_entry(field)).collect())
    }

    /// Takes the last ones. An unknown key is reported first, since it may be a missing one misspelt.
    pub fn finish<T: DeserializeOwned>(mut self) -> Result<T, Problem> {
        let own = self.take();
        let Some(unknown) = self.left.keys().next() else { return own };
        let message = format_args!("unknown field `{unknown}`, expected one of `{}`", self.known.join("`, `"));
        Err(Problem::new(format!("{}.{unknown}", self.table), message))
    }

    /// Holds a key to our rules for its kind of value, where the driver's own are laxer.
    pub fn check<T: DeserializeOwned>(&self, key: &str) -> Result<(), Problem> {
        let read = self.left.get(key).cloned().map(T::deserialize).transpose();
        read.map(drop).map_err(|error| Problem::new(format!("{}.{key}", self.table), error.message()))
    }
}

fn fields_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut fields: &[&str] = &[];
    let _ = T::deserialize(FieldSpy(&mut fields));
    fields
}

/// Notes the fields that a struct asks for, and gives it none.
struct FieldSpy<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldSpy<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("no value"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
