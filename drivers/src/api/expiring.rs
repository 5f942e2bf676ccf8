//! A token that is fetched once for all who wait, and again before it expires.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::Fault;

const RENEW_EARLY: Duration = Duration::from_mins(5);

pub struct Expiring<T> {
    /// With when to renew it, by the wall clock, which also runs while the machine sleeps.
    held: RefCell<Option<(T, SystemTime)>>,
    fetching: Mutex<()>,
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self { held: RefCell::new(None), fetching: Mutex::new(()) }
    }
}

impl<T: Clone> Expiring<T> {
    /// `fetch` gives a token and how long it lasts.
    pub async fn get(&self, fetch: impl Future<Output = Result<(T, Duration), Fault>>) -> Result<T, Fault> {
        let _turn = self.fetching.lock().await;
        if let Some((token, _)) = self.held.borrow().as_ref().filter(|(_, renew)| SystemTime::now() < *renew) {
            return Ok(token.clone());
        }
        let (token, life) = fetch.await?;
        let life = life.min(Duration::from_hours(24));
        self.held.replace(Some((token.clone(), SystemTime::now() + (life - RENEW_EARLY.min(life / 2)))));
        Ok(token)
    }

    pub fn forget(&self) {
        self.held.take();
    }
}
