//! Anti-affinities, filed by a label that each asks for, so that a pod need not be held against every one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::Pod;
use super::placement::Aversion;

#[derive(Default)]
pub struct Aversions<'a> {
    known: FxHashSet<&'a Aversion>,
    /// By key, and then by value.
    filed: FxHashMap<&'a str, FxHashMap<&'a str, Vec<&'a Aversion>>>,
    /// Those that ask for no one label.
    others: Vec<&'a Aversion>,
}

impl<'a> Aversions<'a> {
    pub fn insert(&mut self, aversion: &'a Aversion) {
        if !self.known.insert(aversion) {
            return;
        }
        let crowd =
            |(key, value): &(&str, &str)| self.filed.get(key).and_then(|values| values.get(value)).map(Vec::len);
        match aversion.labels().min_by_key(crowd) {
            Some((key, value)) => self.filed.entry(key).or_default().entry(value).or_default().push(aversion),
            None => self.others.push(aversion),
        }
    }

    pub fn covering(&self, pod: &Pod) -> impl Iterator<Item = &'a Aversion> {
        let filed = self.filed.iter().filter_map(|(key, values)| values.get(pod.label(key)?));
        filed.flatten().chain(&self.others).copied().filter(|aversion| aversion.covers(pod))
    }
}
