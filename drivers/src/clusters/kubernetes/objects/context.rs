//! What turning an API object into one of ours needs.

use std::cell::RefCell;
use std::collections::BTreeMap;

use nodetide_planner::Name;

use super::interner::Interners;
use super::sizing::Sizing;
use crate::clusters::kubernetes::settings::KubernetesSettings;
use crate::clusters::kubernetes::sources::Source;
use crate::clusters::kubernetes::wire::Listed;

/// By `NAMESPACE/NAME`, or by name for objects without a namespace.
pub type ById<T> = BTreeMap<Name, T>;

pub trait Kind: PartialEq + Sized + 'static {
    type Wire: Listed;

    /// `None` if it does not matter as it is now.
    fn digest(object: Self::Wire, context: &Context) -> Option<Self>;
}

pub struct Context {
    pub settings: KubernetesSettings,
    pub owner: Name,
    pub sizing: Sizing,
    pub(super) shared: Interners,
    /// The optional sources that some object has referred to. The others are not watched.
    wanted: RefCell<Vec<&'static Source>>,
}

impl Context {
    pub fn new(settings: KubernetesSettings, owner: &str) -> Self {
        let sizing = Sizing::new(&settings);
        Self { settings, owner: owner.into(), sizing, shared: Interners::default(), wanted: RefCell::default() }
    }

    pub fn want(&self, source: &'static Source) {
        if !self.wants(source) {
            self.wanted.borrow_mut().push(source);
        }
    }

    pub fn wants(&self, source: &Source) -> bool {
        self.wanted.borrow().contains(&source)
    }

    pub fn sources_wanted(&self) -> usize {
        self.wanted.borrow().len()
    }
}
