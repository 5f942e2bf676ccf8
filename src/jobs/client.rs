//! The command line's side.

use std::io;

use anyhow::{Context, Result};
use futures_util::stream;
use nodetide_local::{JobAction, JobId, JobSpec};
use reqwest::{Body, Method, Response};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Frame, View};
use crate::http::{Client, word};

const INPUT_CHUNK_BYTES: usize = 64 << 10;

pub struct Jobs(pub Client);

pub struct Watch {
    id: JobId,
    response: Response,
    received: Vec<u8>,
}

impl Jobs {
    pub async fn submit(&self, spec: &JobSpec) -> Result<JobId> {
        Ok(self.0.send(self.0.request(Method::POST, "/jobs").json(spec)).await?.json().await?)
    }

    pub async fn act(&self, id: JobId, action: JobAction) -> Result<()> {
        self.0.send(self.0.request(Method::POST, &format!("/jobs/{id}/{}", word(action)))).await.map(drop)
    }

    /// Returns when `input` has ended, or the job has stopped reading it.
    pub async fn send_input(&self, id: JobId, input: impl AsyncRead + Send + Unpin + 'static) -> Result<()> {
        let chunks = stream::try_unfold(input, async |mut input| {
            let mut chunk = Vec::with_capacity(INPUT_CHUNK_BYTES);
            io::Result::Ok((input.read_buf(&mut chunk).await? > 0).then_some((chunk, input)))
        });
        let request = self.0.request(Method::PUT, &format!("/jobs/{id}/input"));
        self.0.send(request.body(Body::wrap_stream(chunks))).await.map(drop)
    }

    pub async fn watch(&self, id: JobId, view: View) -> Result<Watch> {
        let response = self.0.send(self.0.request(Method::GET, &format!("/jobs/{id}/feed/{}", word(view)))).await?;
        Ok(Watch { id, response, received: Vec::new() })
    }
}

impl Watch {
    pub async fn next(&mut self) -> Result<Frame> {
        loop {
            if let Some(frame) = Frame::decode(&mut self.received)? {
                return Ok(frame);
            }
            let id = self.id;
            let lost = || {
                format!(
                    "lost the connection to the daemon. After its next start, run `nodetide job logs --follow {id}`"
                )
            };
            self.received.extend(&*self.response.chunk().await.ok().flatten().with_context(lost)?);
        }
    }
}
