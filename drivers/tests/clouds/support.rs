//! What the fakes and their tests share.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use nodetide_drivers::clouds::api::{Account, Launch, RealSettings};
use nodetide_planner::{Name, Size};
use nodetide_pool::user_data::Template;
use nodetide_pool::{BATCH_TAG, Batch, CLUSTER_TAG, OWNER_TAG, PRICE_TAG, SIZE_TAG, Tags, VERSION_TAG, ZONE_TAG};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const OWNER: &str = "lab";
/// Outside the narrower alphabets on purpose, as Slurm allows.
pub const CLUSTER: &str = "Big_Iron.1";

/// Serves `routes` on loopback until the test ends, and gives `http://127.0.0.1:PORT`.
pub async fn serve(routes: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
    url
}

/// Breaks the connection in place of an answer.
pub fn lost_reply() -> Response {
    let reset = futures_util::stream::iter([Err::<Vec<u8>, _>(std::io::Error::other("the reply is lost"))]);
    Response::new(Body::from_stream(reset))
}

/// From the common keys, the driver's own, and a template.
pub fn settings<A: Account + DeserializeOwned + 'static>(common: Value, own: Value, user_data: &str) -> RealSettings {
    let (common, user_data) = (serde_json::from_value(common).unwrap(), Template::parse(user_data).unwrap());
    let account = Arc::new(serde_json::from_value::<A>(own).unwrap());
    RealSettings { account, launch: Launch { common, user_data, folder: ".".into() } }
}

/// As the daemon would send it.
pub fn batch(id: &str, indexes: impl IntoIterator<Item = usize>, size: &Size, zone: Option<Name>) -> Batch {
    let price = size.price.to_string();
    let tags =
        [(OWNER_TAG, OWNER), (CLUSTER_TAG, CLUSTER), (BATCH_TAG, id), (SIZE_TAG, &size.name), (PRICE_TAG, &price)];
    let tags =
        tags.into_iter().chain([(VERSION_TAG, "0123456789ab")]).chain(zone.as_deref().map(|zone| (ZONE_TAG, zone)));
    let tags = Arc::new(tags.map(|(key, value)| (key.into(), value.into())).collect::<Tags>());
    let names = indexes.into_iter().map(|index| format!("{OWNER}-{id}-{index}").into()).collect();
    Batch { owner: OWNER.into(), id: id.into(), size: size.clone(), tags, names, zone, together: false }
}
