//! Posts alerts to a URL, from the HTTP thread. The URL is a secret, so no message repeats it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nodetide_actors::{Event, EventKind};
use nodetide_planner::Name;
use reqwest::{Client, Url, redirect};
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc, watch};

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

/// Events are collected apart from sending, so that a slow receiver loses no alert among the nodes' many events.
pub async fn forward(owner: Name, mut events: broadcast::Receiver<Event>, webhook: watch::Receiver<Option<Webhook>>) {
    let (queue, mut queued) = mpsc::channel(BACKLOG);
    let collect = async move {
        loop {
            match events.recv().await.map(|event| body(&owner, &event)) {
                Ok(Some(body)) => queue
                    .try_send(body)
                    .unwrap_or_else(|_| tracing::warn!("the webhook is {BACKLOG} alerts behind, so one was not sent")),
                Ok(None) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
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

fn body(owner: &str, event: &Event) -> Option<Value> {
    let (state, alert) = match &event.kind {
        EventKind::AlertRaised(alert) => ("raised", alert),
        EventKind::AlertCleared(alert) => ("cleared", alert),
        _ => return None,
    };
    // Chat services show `text`, and read these three characters as markup.
    let text = format!("nodetide {owner}, alert {state}: {}: {}", alert.subject, alert.message);
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let at = jiff::Timestamp::from_millisecond(event.at.as_millis().cast_signed()).ok();
    Some(json!({
        "name": owner, "at": at, "state": state, "alert": alert.alert, "subject": alert.subject,
        "message": alert.message, "text": text,
    }))
}
