//! What the fakes and their tests share.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use nodetide_drivers::clouds::api::{Finding, Launch, NodeSettings, Override, ProviderSettings, RealSettings, Sizes};
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::user_data::Template;
use nodetide_pool::{BATCH_TAG, Batch, CLUSTER_TAG, OWNER_TAG, PRICE_TAG, SIZE_TAG, Tags, VERSION_TAG, ZONE_TAG};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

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

/// From the common keys, which may hold `override` and `reservation`, the driver's own, and a template.
pub fn settings<S: ProviderSettings + DeserializeOwned + 'static>(
    common: Value,
    own: Value,
    user_data: &str,
) -> RealSettings {
    fn read<T: DeserializeOwned>(keys: impl Into<Value>) -> T {
        serde_json::from_value(keys.into()).unwrap()
    }
    let is_of_node = |(key, _): &(String, Value)| NodeSettings::KEYS.contains(&key.as_str());
    let (node, mut common): (Map<_, _>, Map<_, _>) = read::<Map<_, _>>(common).into_iter().partition(is_of_node);
    let [overrides, reservations] =
        ["override", "reservation"].map(|key| common.remove(key).unwrap_or(Value::Array(vec![])));
    let mut launch = Launch::new(read(common), read(node), Template::parse(user_data).unwrap(), ".".into());
    launch.reservations = read(reservations);
    for mut keys in read::<Vec<Map<_, _>>>(overrides) {
        let sizes = Sizes::Matching(read(keys.remove("sizes")));
        launch.overrides.push(Override { sizes, keys: read(keys), user_data: None });
    }
    RealSettings::new(Arc::new(read::<S>(own)), launch)
}

/// The problems and the warnings, one to a line.
pub fn complaints(findings: &[Finding]) -> String {
    let line = |finding: &Finding| match finding {
        Finding::Fine(_) => String::new(),
        Finding::Warning(doubt) => format!("warning: {doubt}\n"),
        Finding::Problem(fault) => format!("{fault}\n"),
    };
    findings.iter().map(line).collect()
}

/// Runs a shared boot script with a `curl` that only prints `answer`, so that nothing is asked of any server.
pub fn boot(script: &str, answer: impl std::fmt::Display) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("user-data");
    std::fs::write(&path, format!("curl() {{ echo {answer}; }}\n{script}")).unwrap();
    let output = std::process::Command::new("sh").arg(&path).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(path.with_extension("named").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    String::from_utf8(output.stdout).unwrap()
}

/// A size with one CPU.
pub fn size_named(name: &str) -> Size {
    Size { name: name.into(), capacity: Resources::new(1, 400, 0), price: "1".parse().unwrap(), ..Size::default() }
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
