//! A token that is fetched once for all who wait, and again before it expires.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::Fault;

const RENEW_EARLY: Duration = Duration::from_mins(5);

pub struct Expiring<T> {
    held: RefCell<Option<Held<T>>>,
    fetching: Mutex<()>,
}

/// By the wall clock, which also runs while the machine sleeps.
#[derive(Clone)]
struct Held<T> {
    token: T,
    renew: SystemTime,
    expiry: SystemTime,
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self { held: RefCell::new(None), fetching: Mutex::new(()) }
    }
}

impl<T: Clone> Expiring<T> {
    /// `fetch` gives a token and how long it lasts. If it fails, the old token serves for as long as that lasts.
    pub async fn get(&self, fetch: impl Future<Output = Result<(T, Duration), Fault>>) -> Result<T, Fault> {
        let _turn = self.fetching.lock().await;
        let (held, now) = (self.held.borrow().clone(), SystemTime::now());
        if let Some(held) = held.as_ref().filter(|held| now < held.renew) {
            return Ok(held.token.clone());
        }
        let (token, life) = match fetch.await {
            Ok((token, life)) => (token, life.min(Duration::from_hours(24))),
            Err(fault) => {
                return held.filter(|held| SystemTime::now() < held.expiry).map(|held| held.token).ok_or(fault);
            }
        };
        let expiry = now + life;
        self.held.replace(Some(Held { token: token.clone(), renew: expiry - RENEW_EARLY.min(life / 2), expiry }));
        Ok(token)
    }

    pub fn forget(&self) {
        self.held.take();
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn a_token_is_renewed_early_and_outlasts_a_failed_renewal_until_it_expires() {
        let (cache, hour) = (Expiring::default(), Duration::from_hours(1));
        let (fresh, down) = (|token| ready(Ok((token, hour))), || ready(Err(Fault::unknown("down"))));
        let let_pass = |minutes| {
            let mut held = cache.held.borrow_mut();
            let held: &mut Held<u8> = held.as_mut().unwrap();
            held.renew -= Duration::from_mins(minutes);
            held.expiry -= Duration::from_mins(minutes);
        };
        assert_eq!([cache.get(fresh(1)).await, cache.get(fresh(2)).await], [Ok(1), Ok(1)]);
        let_pass(55);
        assert_eq!([cache.get(down()).await, cache.get(fresh(3)).await], [Ok(1), Ok(3)]);
        let_pass(60);
        cache.get(down()).await.unwrap_err();
    }
}
