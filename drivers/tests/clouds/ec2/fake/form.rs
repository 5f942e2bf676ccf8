//! A request's parameters.

use std::collections::BTreeMap;

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form(pub BTreeMap<String, String>);

impl Form {
    pub fn parse(body: &str) -> Self {
        Self(reqwest::Url::parse(&format!("form:?{body}")).unwrap().query_pairs().into_owned().collect())
    }

    /// Empty if it is missing.
    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        (1..).map_while(|place| self.0.get(&format!("{key}.{place}")).map(String::as_str)).collect()
    }

    /// The keys `KEY.1`, `KEY.2`... of a list of structures that each have `field`.
    pub fn each(&self, key: &str, field: &str) -> Vec<String> {
        (1..)
            .map(|place| format!("{key}.{place}"))
            .take_while(|at| self.0.contains_key(&format!("{at}.{field}")))
            .collect()
    }

    pub fn field(&self, at: &str, field: &str) -> &str {
        self.get(&format!("{at}.{field}"))
    }

    pub fn filters(&self) -> BTreeMap<&str, Vec<&str>> {
        self.each("Filter", "Name")
            .iter()
            .map(|at| (self.field(at, "Name"), self.list(&format!("{at}.Value"))))
            .collect()
    }

    pub fn tags_for(&self, resource: &str) -> Tags {
        let specifications = self.each("TagSpecification", "ResourceType");
        let own = specifications.iter().filter(|at| self.field(at, "ResourceType") == resource);
        let tags = own.flat_map(|at| self.each(&format!("{at}.Tag"), "Key"));
        tags.map(|at| (self.field(&at, "Key").to_owned(), self.field(&at, "Value").to_owned())).collect()
    }
}
