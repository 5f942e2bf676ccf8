//! Posts alerts to a URL, from the HTTP thread. The URL is a secret, so no message repeats it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nodetide_planner::{Name, Time};
use nodetide_pool::{Alert, Snapshot};
use reqwest::{Client, Url, redirect};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use crate::http::timestamp;
use crate::settings::{NamedFile, read_text};

const TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(10), Duration::from_mins(1)];
/// Alerts beyond these are dropped while the receiver is slow.
const BACKLOG: usize = 256;

#[derive(Clone)]
pub struct Webhook {
    client: Client,
    url: Url,
}

impl Webhook {
    pub fn read(file: Option<&NamedFile>) -> Result<Option<Self>> {
        file.map(|file| Self::at(file).with_context(|| file.place.clone())).transpose()
    }

    fn at(file: &NamedFile) -> Result<Self> {
        let url = Url::parse(read_text(&file.path)?.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| anyhow!("{} must hold one http or https URL", file.path.display()))?;
        Ok(Self { client: Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).build()?, url })
    }

    async fn post(&self, body: &Value) -> Result<(), String> {
        let reply = self.client.post(self.url.clone()).json(body).send().await;
        match reply.map_err(|error| if error.is_timeout() { "no answer in time" } else { "no connection" })?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}")),
        }
    }
}

/// It compares snapshots, because a reader of events can miss an alert in a burst of the nodes' own.
pub async fn forward(
    owner: Name,
    mut snapshots: watch::Receiver<Arc<Snapshot>>,
    webhook: watch::Receiver<Option<Webhook>>,
) {
    let ((queue, mut queued), mut configured) = (mpsc::channel(BACKLOG), webhook.clone());
    let collect = async move {
        let mut told = Vec::new();
        while configured.wait_for(Option::is_some).await.is_ok() {
            let (at, standing) = {
                let snapshot = snapshots.borrow_and_update();
                (snapshot.at, snapshot.alerts.clone())
            };
            for (state, alerts) in
                [("cleared", absent_from(&standing, &told)), ("raised", absent_from(&told, &standing))]
            {
                if alerts.into_iter().any(|alert| queue.try_send(body(&owner, at, state, alert)).is_err()) {
                    tracing::warn!("the webhook is {BACKLOG} alerts behind, so some were not sent");
                }
            }
            told = standing;
            if snapshots.changed().await.is_err() {
                return;
            }
        }
    };
    let send = async {
        while let Some(body) = queued.recv().await {
            deliver(&webhook, &body).await;
        }
    };
    tokio::join!(collect, send);
}

async fn deliver(webhook: &watch::Receiver<Option<Webhook>>, body: &Value) {
    let mut waits = RETRIES.into_iter();
    loop {
        let Some(webhook) = webhook.borrow().clone() else { return };
        let Err(why) = webhook.post(body).await else { return };
        let Some(wait) = waits.next() else { return tracing::warn!("the webhook missed an alert: {why}") };
        tracing::warn!("the webhook failed, and is tried again in {wait:?}: {why}");
        tokio::time::sleep(wait).await;
    }
}

/// An alert's message may change while it stands.
fn absent_from<'a>(others: &[Alert], alerts: &'a [Alert]) -> Vec<&'a Alert> {
    let others: BTreeSet<_> = others.iter().map(|other| (other.alert, &other.subject)).collect();
    alerts.iter().filter(|alert| !others.contains(&(alert.alert, &alert.subject))).collect()
}

fn body(owner: &str, at: Time, state: &str, alert: &Alert) -> Value {
    // Chat services show `text`, and read these three characters as markup.
    let text = format!("nodetide {owner}, alert {state}: {}: {}", alert.subject, alert.message);
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "name": owner, "at": timestamp(at), "state": state, "alert": alert.alert, "subject": alert.subject,
        "message": alert.message, "text": text,
    })
}
