//! `tokens`.

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use rillway_plan::Globs;
use rillway_proto::access::{ScopedToken, TokenRole};

use super::Cluster;
use crate::cli::escape::printable;
use crate::cli::output::{self, or_dash};

#[derive(Args)]
pub struct Tokens {
    #[command(subcommand)]
    action: TokenAction,
}

#[derive(Subcommand)]
enum TokenAction {
    /// Create a token, and print it. It cannot be shown again
    Create(NewToken),
    /// List the tokens, and what each is for
    List,
    /// End a token at once. The applications that it submitted go on
    Revoke {
        /// Its name
        name: String,
    },
}

#[derive(Args)]
struct NewToken {
    /// What events call it
    name: String,
    /// What its holder may do with its applications and topics
    #[arg(long)]
    role: Role,
    /// Applications that it is for, such as 'sales-*'. It can be repeated
    #[arg(long, value_name = "GLOB")]
    application: Vec<String>,
    /// Topics that it is for, such as 'sales.*'. It can be repeated
    #[arg(long, value_name = "GLOB")]
    topic: Vec<String>,
    /// Let its topologies have Python functions, which can do all that a worker can
    #[arg(long)]
    allow_python: bool,
    /// Let its topologies' functions call the addresses that start so. It can be repeated
    #[arg(long, value_name = "PREFIX")]
    allow_http: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    /// See and change them
    Admin,
    /// Only see them
    Read,
}

impl Tokens {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        match self.action {
            TokenAction::Create(new) => {
                cluster.show(client.create_token(&new.into()).await?, |it| output::line(it.token))
            }
            TokenAction::List => cluster.show(client.tokens().await?, |tokens| print(&tokens)),
            TokenAction::Revoke { name } => {
                cluster.show(client.revoke_token(&name).await?, |()| output::line(format_args!("{name} is revoked")))
            }
        }
    }
}

impl From<NewToken> for ScopedToken {
    fn from(NewToken { name, role, application, topic, allow_python, allow_http }: NewToken) -> Self {
        let role = match role {
            Role::Admin => TokenRole::Admin,
            Role::Read => TokenRole::Read,
        };
        Self { name, role, applications: Globs(application), topics: Globs(topic), allow_python, allow_http }
    }
}

fn print(tokens: &[ScopedToken]) -> Result<()> {
    let row = |token: &ScopedToken| {
        let python = token.allow_python.then_some("Python");
        let functions =
            Vec::from_iter(python.into_iter().chain(token.allow_http.iter().map(String::as_str))).join(", ");
        let functions = or_dash((!functions.is_empty()).then(|| printable(&functions).to_string()));
        [
            token.name.clone(),
            token.role.to_string(),
            token.applications.to_string(),
            token.topics.to_string(),
            functions,
        ]
    };
    output::table(["TOKEN", "ROLE", "APPLICATIONS", "TOPICS", "FUNCTIONS"], tokens.iter().map(row))
}
