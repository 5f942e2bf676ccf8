//! Logs as text or JSON, to standard error or a file.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, Registry, fmt, reload};

use super::log_queue::QueuedWriter;
use crate::settings::{LogFormat, LogSettings};
use crate::terminal::{EscapedJson, PrintableFields};

type Sink = Box<dyn Layer<Registry> + Send + Sync>;

pub struct Logs {
    sink: reload::Handle<Sink, Registry>,
    is_to_file: std::cell::Cell<bool>,
}

/// A level, a format and an open destination, not yet in use.
pub struct Prepared {
    sink: Sink,
    is_to_file: bool,
}

impl Prepared {
    pub fn new(settings: &LogSettings) -> Result<Self> {
        let destination: File = match &settings.file {
            Some(path) => (File::options().append(true).create(true).open(path))
                .with_context(|| format!("log.file: cannot write to {}", path.display()))?,
            None => io::stderr().as_fd().try_clone_to_owned()?.into(),
        };
        let is_plain = !destination.is_terminal();
        let writer = QueuedWriter(destination.into());
        let layer = fmt::layer().log_internal_errors(false);
        let layer = match settings.format {
            LogFormat::Text => {
                let layer = layer.fmt_fields(PrintableFields).with_writer(move || writer.clone());
                if is_plain { layer.with_ansi(false).boxed() } else { layer.boxed() }
            }
            LogFormat::Json => {
                layer.json().flatten_event(true).with_writer(move || EscapedJson(writer.clone())).boxed()
            }
        };
        let sink = layer.and_then(EnvFilter::try_new(&settings.level)?).boxed();
        Ok(Self { sink, is_to_file: settings.file.is_some() })
    }
}

impl Logs {
    pub fn install(settings: &LogSettings) -> Result<Self> {
        let Prepared { sink, is_to_file } = Prepared::new(settings)?;
        let (layer, sink) = reload::Layer::new(sink);
        Registry::default().with(layer).try_init()?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{}", panic.to_string().replace('\n', " "))));
        Ok(Self { sink, is_to_file: is_to_file.into() })
    }

    pub fn switch_to(&self, Prepared { sink, is_to_file }: Prepared) {
        self.sink.reload(sink).ok();
        self.is_to_file.set(is_to_file);
    }

    /// The error that ends the process goes to standard error anyway.
    pub fn record_fatal(&self, error: &anyhow::Error) {
        if self.is_to_file.get() {
            tracing::error!("{error:#}");
        }
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        super::log_queue::drain();
    }
}
