//! Credentials from AWS's own chain, and Signature Version 4.

use std::error::Error;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials as Keys;
use aws_credential_types::provider::ProvideCredentials;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::Request;
use reqwest::header::HeaderValue;
use tracing::instrument::WithSubscriber;

use super::settings::Ec2Settings;
use crate::clouds::api::{Credentials, Expiring, Fault, Launch};
use crate::wording::root_cause;

/// Keys that never expire are read again too, since their file may have been rotated.
const LASTING_KEYS_LIFE: Duration = Duration::from_mins(20);

pub struct Signer {
    service: &'static str,
    signing_region: String,
    home: Region,
    profile: Option<String>,
    file: Option<PathBuf>,
    keys: Expiring<Keys>,
}

impl Signer {
    pub fn new(own: &Ec2Settings, launch: &Launch, service: &'static str, signing_region: &str) -> Self {
        Self {
            service,
            signing_region: signing_region.to_owned(),
            home: Region::new(own.region.clone()),
            profile: own.profile.clone(),
            file: own.credentials_file.as_ref().map(|file| launch.folder.join(file)),
            keys: Expiring::default(),
        }
    }

    async fn fetch(&self) -> Result<(Keys, Duration), Fault> {
        let fetched = if self.profile.is_none() && self.file.is_none() {
            DefaultCredentialsChain::builder().region(self.home.clone()).build().await.provide_credentials().await
        } else {
            self.profile_provider().provide_credentials().await
        };
        let keys =
            fetched.map_err(|error| Fault::unknown(format_args!("no AWS credentials: {}", root_cause(&error))))?;
        let left = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
        let life = keys.expiry().map_or(LASTING_KEYS_LIFE, left);
        Ok((keys, life))
    }

    fn profile_provider(&self) -> ProfileFileCredentialsProvider {
        let config = ProviderConfig::without_region().with_region(Some(self.home.clone()));
        let provider = ProfileFileCredentialsProvider::builder().configure(&config);
        let provider = provider.profile_name(self.profile.as_deref().unwrap_or("default"));
        let only = |file| EnvConfigFiles::builder().with_file(EnvConfigFileKind::Credentials, file).build();
        provider.profile_files(self.file.as_ref().map(only).unwrap_or_default()).build()
    }

    fn sign(&self, keys: Keys, request: &mut Request) -> Result<(), Box<dyn Error>> {
        let identity = keys.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.signing_region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().and_then(|body| body.as_bytes()).unwrap_or_default());
        let signable = SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)?;
        for header in sign(signable, &parameters.into())?.into_parts().0.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value())?;
            value.set_sensitive(header.name() != "x-amz-date");
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Credentials for Signer {
    async fn authorize(&self, request: &mut Request) -> Result<(), Fault> {
        let authorize = async {
            let keys = self.keys.get(self.fetch()).await?;
            self.sign(keys, request).map_err(|error| Fault::unknown(format_args!("cannot sign: {error}")))
        };
        // AWS's crates log the key's id at `info`, and what they sign at `trace`.
        authorize.with_subscriber(tracing::Dispatch::none()).await
    }

    fn forget(&self) {
        self.keys.forget();
    }
}
