//! The three ways to name an image.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::arm::{Arm, COMPUTE_VERSION};
use crate::clouds::api::Fault;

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

    pub async fn check(&self, arm: &Arm, location: &str) -> Result<(), Fault> {
        let in_location = |path: &str, version| {
            arm.in_subscription(&format!("Microsoft.Compute/locations/{location}/{path}"), version)
        };
        let url = match self {
            Self::Marketplace([publisher, offer, sku, version]) => {
                let path = format!("publishers/{publisher}/artifacttypes/vmimage/offers/{offer}/skus/{sku}/versions");
                let versions: Vec<Value> = arm.get(in_location(&path, COMPUTE_VERSION)).await?;
                let exists = versions.iter().any(|found| version == "latest" || found["name"] == **version);
                return if exists {
                    Ok(())
                } else {
                    Err(Fault::unknown(format_args!("{location} has no such version")))
                };
            }
            Self::Resource(id) if !id.to_lowercase().contains("/galleries/") => arm.url(id, COMPUTE_VERSION),
            Self::Resource(id) => arm.url(id.trim_end_matches("/versions/latest"), GALLERY_VERSION),
            Self::Community(id) => in_location(id, GALLERY_VERSION),
        };
        arm.get::<IgnoredAny>(url).await.map(drop)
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
