//! Requests as EC2 takes them, and the rates that it documents for them.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::model::Set;
use crate::clouds::api::Call;

pub const RUN: Call = Call::new("run", 5, 2.0);
pub const RUN_INSTANCES: Call = Call::new("run_instances", 1000, 2.0);
pub const TERMINATE: Call = Call::new("terminate", 100, 5.0);
pub const TERMINATE_INSTANCES: Call = Call::new("terminate_instances", 1000, 20.0);
pub const DESCRIBE: Call = Call::new("describe", 100, 20.0);
pub const DELETE: Call = Call::new("delete", 50, 5.0);
pub const PRICING: Call = Call::new("pricing", 10, 5.0);
pub const CALLS: [Call; 7] = [RUN, RUN_INSTANCES, TERMINATE, TERMINATE_INSTANCES, DESCRIBE, DELETE, PRICING];

#[derive(Clone)]
pub struct Query {
    pub pairs: Vec<(String, String)>,
    filters: usize,
}

impl Query {
    pub fn new(action: &str) -> Self {
        Self { pairs: Vec::new(), filters: 0 }.with("Action", action).with("Version", "2016-11-15")
    }

    pub fn with(mut self, key: impl Display, value: impl Display) -> Self {
        self.pairs.push((key.to_string(), value.to_string()));
        self
    }

    pub fn maybe(self, key: impl Display, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |query, value| query.with(&key, value))
    }

    pub fn list(self, key: impl Display, values: impl IntoIterator<Item: Display>) -> Self {
        (1..).zip(values).fold(self, |query, (place, value)| query.with(format_args!("{key}.{place}"), value))
    }

    /// Nested values under their dotted names. Lists count from 1, and nulls are left out.
    pub fn nested(self, key: &str, value: &Value) -> Self {
        let below = |step: &dyn Display| if key.is_empty() { step.to_string() } else { format!("{key}.{step}") };
        match value {
            Value::Null => self,
            Value::String(text) => self.with(key, text),
            Value::Object(members) => members.iter().fold(self, |query, (step, it)| query.nested(&below(step), it)),
            Value::Array(items) => (1..).zip(items).fold(self, |query, (step, it)| query.nested(&below(&step), it)),
            plain => self.with(key, plain),
        }
    }

    pub fn filter(mut self, name: impl Display, values: impl IntoIterator<Item: Display>) -> Self {
        self.filters += 1;
        let key = format!("Filter.{}", self.filters);
        self.with(format_args!("{key}.Name"), name).list(format_args!("{key}.Value"), values)
    }

    pub fn tagged(self, key: &str, value: &str) -> Self {
        self.filter(format_args!("tag:{key}"), [value])
    }

    pub fn action(&self) -> &str {
        &self.pairs[0].1
    }
}

/// A page of any `Describe` action. Its set is required, so that a proxy's page never reads as an empty listing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "T: DeserializeOwned")]
pub struct Listing<T> {
    #[serde(alias = "imagesSet", alias = "volumeSet", alias = "networkInterfaceSet", alias = "subnetSet")]
    #[serde(alias = "instanceTypeSet", alias = "instanceTypeOfferingSet", alias = "spotPriceHistorySet")]
    #[serde(alias = "spotInstanceRequestSet")]
    pub reservation_set: Set<T>,
    pub next_token: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clouds::ec2::model::Reservation;

    #[test]
    fn a_listing_cut_off_anywhere_is_an_error() {
        let whole = "<R><reservationSet><item><instancesSet/></item></reservationSet><nextToken>t</nextToken></R>";
        let read = |text| quick_xml::de::from_str::<Listing<Reservation>>(text);
        assert_eq!(read(whole).unwrap().next_token.as_deref(), Some("t"));
        assert!((0..whole.len()).all(|cut| read(&whole[..cut]).is_err()));
    }
}
