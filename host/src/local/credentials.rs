//! Random credentials, and the kubeconfig that holds them.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: String,
    /// Whether the user may do everything. Others may do what RBAC allows.
    pub admin: bool,
}

impl User {
    pub fn new(name: impl Into<String>, admin: bool) -> anyhow::Result<Self> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(|error| anyhow::anyhow!("the system gives no random bytes: {error}"))?;
        Ok(Self { name: name.into(), token: URL_SAFE_NO_PAD.encode(secret), admin })
    }

    /// A line of the API server's token file.
    pub(super) fn token_line(&self) -> String {
        let Self { name, token, admin } = self;
        format!("{token},{name},{name}{}\n", if *admin { ",system:masters" } else { "" })
    }
}

/// A self-signed certificate for 127.0.0.1 and its key, both as PEM.
#[derive(Clone)]
pub struct Certificate {
    pub pem: String,
    pub key: String,
}

impl Certificate {
    pub fn generate() -> anyhow::Result<Self> {
        // rcgen's default, P-384, would cost each handshake a millisecond more.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        Ok(Self { pem: certificate.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }
}

/// A whole kubeconfig that refers to no other file.
pub fn kubeconfig(server: &str, certificate: &Certificate, user: &User, namespace: &str) -> Value {
    let name = "offshoot-local";
    let cluster = json!({"server": server, "certificate-authority-data": STANDARD.encode(&certificate.pem)});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user.name, "user": {"token": user.token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user.name, "namespace": namespace}}],
    })
}
