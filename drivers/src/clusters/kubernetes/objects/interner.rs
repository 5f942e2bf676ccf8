//! One copy of each value, however many pods have it.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub struct Interner<T> {
    known: RefCell<FxHashSet<Rc<T>>>,
    sweep_at: Cell<usize>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { known: RefCell::default(), sweep_at: Cell::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn share(&self, value: T) -> Rc<T> {
        let mut known = self.known.borrow_mut();
        if let Some(shared) = known.get(&value) {
            return shared.clone();
        }
        if known.len() >= self.sweep_at.get() {
            known.retain(|shared| Rc::strong_count(shared) > 1);
            self.sweep_at.set(2 * known.len() + 64);
        }
        let shared = Rc::new(value);
        known.insert(shared.clone());
        shared
    }
}

/// An [`Interner`] for each type.
#[derive(Default)]
pub struct Interners(RefCell<FxHashMap<TypeId, Box<dyn Any>>>);

impl Interners {
    pub fn share<T: Hash + Eq + 'static>(&self, value: T) -> Rc<T> {
        let mut interners = self.0.borrow_mut();
        let interner = interners.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(Interner::<T>::default()));
        interner.downcast_ref::<Interner<T>>().expect("it is filed by its type").share(value)
    }
}
