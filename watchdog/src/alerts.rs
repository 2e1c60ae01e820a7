#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

pub async fn run(_store: store::Store, _bus: bus::Bus, _settings: Settings) {
    std::future::pending().await
}
