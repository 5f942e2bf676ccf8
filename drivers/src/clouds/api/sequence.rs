//! Calls that take several requests: pages of a listing, and operations that the cloud finishes later.

use std::time::Duration;

use reqwest::Url;
use rustc_hash::FxHashSet;
use tokio::time::{Instant, sleep};

use super::Fault;
use crate::limits::{ITEMS, PAGES};

const FIRST_LOOK: Duration = Duration::from_millis(250);
const RAREST_LOOK: Duration = Duration::from_secs(5);

pub struct Page<T> {
    pub items: Vec<T>,
    /// A token or a link. An empty one ends the listing too, but an empty page does not.
    pub next: Option<String>,
}

/// Every item, or an error: a failed page voids the listing.
pub async fn all_pages<T, F>(mut page: impl FnMut(Option<String>) -> F) -> Result<Vec<T>, Fault>
where
    F: Future<Output = Result<Page<T>, Fault>>,
{
    let (mut all, mut seen, mut token) = (Vec::new(), FxHashSet::default(), None);
    while seen.len() < PAGES {
        let Page { items, next } = page(token).await?;
        all.extend(items);
        token = next.filter(|next| !next.is_empty());
        match &token {
            _ if all.len() > ITEMS => break,
            None => return Ok(all),
            Some(next) if !seen.insert(next.clone()) => {
                return Err(Fault::unknown("the listing's pages run in a circle"));
            }
            Some(_) => {}
        }
    }
    Err(Fault::unknown(format_args!("the listing has more than {PAGES} pages or {ITEMS} items")))
}

/// A link from a reply, unless it would take our credentials to another server than `endpoint`.
pub fn link_within(endpoint: &Url, link: &str) -> Result<Url, Fault> {
    (endpoint.join(link).ok().filter(|link| link.origin() == endpoint.origin())).ok_or_else(|| {
        Fault::unknown(format_args!("a reply links away from {}", endpoint.origin().ascii_serialization()))
    })
}

pub enum Step<T> {
    Done(T),
    /// With when the cloud asked for the next look.
    Going(Option<Duration>),
}

/// Looks at once, then ever more rarely. `None` if the operation is still going at `deadline`.
///
/// A look that fails says nothing about the operation, so its error is always unknown: give the operation's own
/// failure as `Step::Done(Err(..))`.
pub async fn follow<T, F>(deadline: Instant, mut look: impl FnMut() -> F) -> Result<Option<T>, Fault>
where
    F: Future<Output = Result<Step<T>, Fault>>,
{
    let mut pause = FIRST_LOOK;
    loop {
        let Ok(step) = tokio::time::timeout_at(deadline, look()).await else { return Ok(None) };
        let wait = match step.map_err(|fault| Fault { refusal: None, ..fault })? {
            Step::Done(end) => return Ok(Some(end)),
            Step::Going(asked) => asked.unwrap_or(pause).max(FIRST_LOOK),
        };
        if Instant::now() + wait >= deadline {
            return Ok(None);
        }
        sleep(wait).await;
        pause = (pause * 2).min(RAREST_LOOK);
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use nodetide_pool::RefusalKind;

    use super::*;

    #[tokio::test]
    async fn pages_are_followed_past_an_empty_one_but_not_in_a_circle() {
        let pages = |last: &'static str| {
            all_pages(move |token: Option<String>| {
                let (items, next) = match token.as_deref() {
                    None => (vec![1], "a"),
                    Some("a") => (vec![], "b"),
                    _ => (vec![2], last),
                };
                ready(Ok(Page { items, next: Some(next.to_owned()) }))
            })
        };
        assert_eq!(pages("").await, Ok(vec![1, 2]));
        assert!(pages("a").await.unwrap_err().message.contains("circle"));
    }

    #[tokio::test]
    async fn an_endless_listing_is_refused() {
        for (per_page, pages) in [(0, PAGES), (ITEMS / 2, 3)] {
            let mut asked = 0;
            let listing = all_pages(|_| {
                asked += 1;
                ready(Ok(Page { items: vec![(); per_page], next: Some(asked.to_string()) }))
            });
            assert!(listing.await.unwrap_err().message.contains("more than 10000 pages or 2000000 items"));
            assert_eq!(asked, pages);
        }
    }

    #[test]
    fn a_link_to_another_server_is_refused() {
        let endpoint = "https://cloud.test/v1/".parse().unwrap();
        assert!(link_within(&endpoint, "https://cloud.test:443/v1/page2").is_ok());
        for link in ["http://cloud.test/v1", "https://cloud.test.other.test/", "//other.test/", "https://cloud.test:1/"]
        {
            assert!(link_within(&endpoint, link).is_err(), "{link}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn following_ends_by_the_deadline_and_a_refused_look_is_no_refusal() {
        let deadline = Instant::now() + Duration::from_secs(20);
        assert_eq!(follow(deadline, || ready(Ok(Step::<()>::Going(None)))).await, Ok(None));
        assert!(Instant::now() <= deadline);

        let throttled = || ready(Err::<Step<()>, _>(Fault::refused(RefusalKind::Throttled, "slow down")));
        assert_eq!(follow(deadline, throttled).await.unwrap_err().refusal, None);
    }
}
