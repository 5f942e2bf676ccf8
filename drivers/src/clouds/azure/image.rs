//! The three ways to name an image, and what Azure says that an image needs.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::arm::{Arm, COMPUTE_VERSION};
use crate::clouds::api::{Architecture, Fault};

const GALLERY_VERSION: &str = "2026-03-03";

pub enum Image {
    /// Publisher, offer, SKU and version.
    Marketplace([String; 4]),
    /// A managed image, or one in a gallery of one's own.
    Resource(String),
    Community(String),
}

impl Image {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let parts: Vec<_> = text.split(':').map(str::to_owned).collect();
        match (text.to_lowercase().split('/').nth(1), <[String; 4]>::try_from(parts)) {
            (Some("subscriptions"), _) => Ok(Self::Resource(text.to_owned())),
            (Some("communitygalleries"), _) => Ok(Self::Community(text.to_owned())),
            (None, Ok(parts)) if parts.iter().all(|part| !part.is_empty()) => Ok(Self::Marketplace(parts)),
            _ => Err(Fault::unknown(
                "expected PUBLISHER:OFFER:SKU:VERSION, /subscriptions/... or /CommunityGalleries/...",
            )),
        }
    }

    pub fn reference(&self) -> Value {
        match self {
            Self::Marketplace([publisher, offer, sku, version]) => {
                json!({ "publisher": publisher, "offer": offer, "sku": sku, "version": version })
            }
            Self::Resource(id) => json!({ "id": id }),
            Self::Community(id) => json!({ "communityGalleryImageId": id }),
        }
    }

    pub async fn read(&self, arm: &Arm, location: &str) -> Result<ImageInfo, Fault> {
        let in_location = |path: &str, version| {
            arm.in_subscription(&format!("Microsoft.Compute/locations/{location}/{path}"), version)
        };
        let url = match self {
            Self::Marketplace([publisher, offer, sku, wanted]) => {
                let path = format!("publishers/{publisher}/artifacttypes/vmimage/offers/{offer}/skus/{sku}/versions");
                let versions: Vec<Value> = arm.get(in_location(&path, COMPUTE_VERSION)).await?;
                let names = versions
                    .iter()
                    .filter_map(|it| it["name"].as_str())
                    .filter(|it| wanted == "latest" || it == wanted);
                let newest =
                    names.max_by_key(|name| Vec::from_iter(name.split('.').map(|part| part.parse::<u64>().ok())));
                let version = newest.ok_or_else(|| Fault::unknown(format_args!("{location} has no such version")))?;
                in_location(&format!("{path}/{version}"), COMPUTE_VERSION)
            }
            Self::Resource(id) if !id.to_lowercase().contains("/galleries/") => arm.url(id, COMPUTE_VERSION),
            // In a gallery, it is the definition above the version that describes the image.
            Self::Resource(id) | Self::Community(id) => {
                let url = |id| {
                    if matches!(self, Self::Resource(_)) {
                        arm.url(id, GALLERY_VERSION)
                    } else {
                        in_location(id, GALLERY_VERSION)
                    }
                };
                let (definition, version) = id.split_at(id.to_ascii_lowercase().find("/versions/").unwrap_or(id.len()));
                if !version.is_empty() && !version.eq_ignore_ascii_case("/versions/latest") {
                    arm.get::<IgnoredAny>(url(id)).await?;
                }
                url(definition)
            }
        };
        Ok(ImageInfo(arm.get::<Value>(url).await?["properties"].take()))
    }
}

/// The `properties` of an image, which each kind of image lays out a little differently.
pub struct ImageInfo(Value);

impl ImageInfo {
    fn feature(&self, name: &str) -> Option<&str> {
        let is_named = |feature: &&Value| feature["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name));
        self.0["features"].as_array()?.iter().find(is_named)?["value"].as_str()
    }

    pub fn architecture(&self) -> Architecture {
        self.0["architecture"].as_str().and_then(Architecture::named).unwrap_or_default()
    }

    /// `V1` or `V2`.
    pub fn generation(&self) -> Option<&str> {
        self.0["hyperVGeneration"].as_str()
    }

    /// As any image does that was captured from a machine with the portal's defaults.
    pub fn needs_trusted_launch(&self) -> bool {
        self.feature("SecurityType").is_some_and(|kind| kind.eq_ignore_ascii_case("TrustedLaunch"))
    }

    pub fn boots_from_nvme(&self) -> bool {
        self.feature("DiskControllerTypes").is_some_and(|kinds| kinds.to_lowercase().contains("nvme"))
    }

    pub fn plan(&self) -> Option<&Value> {
        ["plan", "purchasePlan"].iter().map(|key| &self.0[key]).find(|plan| plan["name"].is_string())
    }

    /// Why no size can launch from it.
    pub fn defect(&self) -> Option<&'static str> {
        if [&self.0["osState"], &self.0["storageProfile"]["osDisk"]["osState"]].iter().any(|it| **it == "Specialized") {
            Some("it is specialized, so it would take no name and no user data: generalize it")
        } else {
            let is_confidential =
                self.feature("SecurityType").is_some_and(|kind| kind.eq_ignore_ascii_case("ConfidentialVM"));
            is_confidential.then_some("it is for confidential machines, which nodetide does not launch")
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_four_whole_parts_name_a_marketplace_image(parts in prop::collection::vec("[a-cé._-]{0,2}", 3..6)) {
            let is_whole = parts.len() == 4 && parts.iter().all(|part| !part.is_empty());
            match Image::parse(&parts.join(":")) {
                Ok(Image::Marketplace(read)) => prop_assert!(is_whole && read == parts[..]),
                other => prop_assert!(other.is_err() && !is_whole),
            }
        }
    }
}
