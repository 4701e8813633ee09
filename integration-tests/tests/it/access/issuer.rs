//! An OIDC issuer on loopback, which signs tokens that last a few seconds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Signer;
use rillway_record::time;
use serde_json::{Value, json};

pub const SECRET: &str = "client-secret-40d9b1c7e2";
/// Half of it is the time that a renewal may take, on a busy machine too.
pub const LIFE_SECONDS: i64 = 14;

pub struct Issuer {
    pub url: String,
    key: PKey<Private>,
    /// Each token that was given out, with the client that asked for it.
    issued: Mutex<Vec<(String, String)>>,
}

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Issuer {
    pub fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
        let issuer = Arc::new(Self { url, key, issued: Mutex::default() });
        let own = issuer.clone();
        std::thread::spawn(move || listener.incoming().for_each(|stream| drop(own.answer(&stream.unwrap()))));
        issuer
    }

    pub fn issued_to(&self, client: &str) -> Vec<String> {
        let issued = self.issued.lock().unwrap();
        issued.iter().filter(|(asker, _)| asker == client).map(|(_, token)| token.clone()).collect()
    }

    fn answer(&self, mut stream: &TcpStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| {
            head.iter()
                .filter_map(|line| line.split_once(": "))
                .find(|it| it.0.eq_ignore_ascii_case(name))
                .map(|it| it.1)
        };
        let mut form = String::new();
        reader.take(header("content-length").map_or(0, |it| it.parse().unwrap())).read_to_string(&mut form)?;
        let login = header("authorization").and_then(|it| BASE64_STANDARD.decode(it.strip_prefix("Basic ")?).ok());
        let login = String::from_utf8(login.unwrap_or_default()).unwrap();
        let (status, body) = match login.split_once(':') {
            _ if head.concat().starts_with("GET /keys ") => (200, self.keys()),
            Some((client, SECRET)) if form == "grant_type=client_credentials&scope=kafka" => (200, self.issue(client)),
            _ => (401, json!({"error": "invalid_client", "error_description": format!("{login} is wrong")})),
        };
        let body = body.to_string();
        let headers = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
        write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}")
    }

    fn keys(&self) -> Value {
        let key = self.key.rsa().unwrap();
        let [n, e] = [key.n(), key.e()].map(|number| encoded(number.to_vec()));
        json!({"keys": [{"kty": "RSA", "kid": "one", "use": "sig", "alg": "RS256", "n": n, "e": e}]})
    }

    fn issue(&self, client: &str) -> Value {
        let now = time::now() / 1000;
        let claims = json!({"iss": self.url, "aud": "kafka", "sub": client, "iat": now, "exp": now + LIFE_SECONDS});
        let signed = [json!({"alg": "RS256", "kid": "one"}), claims].map(|part| encoded(part.to_string())).join(".");
        let signature = Signer::new(MessageDigest::sha256(), &self.key).unwrap().sign_oneshot_to_vec(signed.as_bytes());
        let token = format!("{signed}.{}", encoded(signature.unwrap()));
        self.issued.lock().unwrap().push((client.into(), token.clone()));
        json!({"access_token": token, "token_type": "Bearer", "expires_in": LIFE_SECONDS})
    }
}
