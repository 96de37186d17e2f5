//! Requests to a cluster's name nodes.
//!
//! The client fails over by itself when a name node refuses it, but would wait for ever on one that is silent. So while
//! a request waits, the other name nodes are asked, and the request is given up if one of them is now the active one.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{Either, select, select_ok};
use hdfs_native::{Client, ClientBuilder, HdfsError};
use partwise_base::lock;

use super::site::Site;
use crate::network::{FIRST_ANSWER, misuse, runtime, wait, within};

pub struct Cluster {
    /// `hdfs://`, and a name service or a host with its port.
    pub prefix: String,
    pub site: Site,
    session: Mutex<Arc<Session>>,
}

pub struct Session {
    pub client: Client,
    /// The name node that the client tries first, where there are several.
    first: Option<String>,
}

const DEFAULT_PORT: u16 = 8020;
const REQUEST_LIMIT: Duration = Duration::from_secs(180);
/// How long a request waits before the other name nodes are asked.
const PATIENCE: Duration = Duration::from_secs(10);

impl Cluster {
    /// `authority` is a name node, a name service, or empty for `fs.defaultFS`.
    pub fn connect(authority: &str) -> io::Result<Self> {
        let site = Site::read();
        let authority = if authority.is_empty() { site.default_authority()? } else { authority };
        let mut prefix = format!("hdfs://{authority}");
        let session = if site.name_nodes(authority).is_empty() {
            let client = match client(&prefix, Vec::new()) {
                // Without a port it is taken for a name service, and the configuration has none of that name.
                Err(_) if !authority.contains(':') => {
                    prefix = format!("{prefix}:{DEFAULT_PORT}");
                    client(&prefix, Vec::new())?
                }
                built => built?,
            };
            wait(within(FIRST_ANSWER, &prefix, client.get_file_info("/")))?.map_err(plain)?;
            Session { client, first: None }
        } else {
            wait(find_active(&prefix, &site))?
        };
        Ok(Self { prefix, site, session: Mutex::new(Arc::new(session)) })
    }

    pub fn session(&self) -> Arc<Session> {
        lock(&self.session).clone()
    }

    /// A request that a failover cuts off is sent once more.
    pub fn ask<T>(&self, request: impl AsyncFn(&Client) -> Result<T, HdfsError>) -> io::Result<T> {
        let session = self.session();
        let answer = self.wait_for(&session, REQUEST_LIMIT, request(&session.client));
        let next = self.session();
        if answer.is_ok() || next.first == session.first {
            return answer;
        }
        self.wait_for(&next, REQUEST_LIMIT, request(&next.client))
    }

    /// Waits for a `request` that was made through `session`.
    pub fn wait_for<T>(
        &self,
        session: &Session,
        limit: Duration,
        request: impl Future<Output = Result<T, HdfsError>>,
    ) -> io::Result<T> {
        wait(within(limit, &self.prefix, async {
            match select(pin!(request), pin!(self.failover(session))).await {
                Either::Left((answer, _)) => answer.map_err(plain),
                Either::Right(_) => Err(io::Error::new(ErrorKind::ConnectionReset, "its name node fell silent")),
            }
        }))?
    }

    /// Ends once another name node than the one that `session` tries first is active, and has the session from then on.
    async fn failover(&self, session: &Session) {
        loop {
            tokio::time::sleep(PATIENCE).await;
            if session.first.is_some()
                && let Ok(active) = find_active(&self.prefix, &self.site).await
                && active.first != session.first
            {
                *lock(&self.session) = Arc::new(active);
                return;
            }
        }
    }
}

/// Asks all name nodes of a name service at once. A standby refuses, so the first to answer is the active one.
async fn find_active(prefix: &str, site: &Site) -> io::Result<Session> {
    let service = prefix.trim_start_matches("hdfs://");
    let mut ids = site.name_nodes(service);
    let answers = ids.iter().enumerate().map(|(index, &id)| {
        Box::pin(async move {
            client(prefix, site.trying(service, &[id]))?.get_file_info("/").await.map_err(plain)?;
            io::Result::Ok(index)
        })
    });
    let active = within(FIRST_ANSWER, prefix, select_ok(answers)).await??.0;
    ids.rotate_left(active);
    Ok(Session { client: client(prefix, site.trying(service, &ids))?, first: Some(ids[0].into()) })
}

fn client(url: &str, properties: Vec<(String, String)>) -> io::Result<Client> {
    let builder = ClientBuilder::new().with_url(url).with_config(properties);
    builder.with_io_runtime(runtime()?.handle().clone()).build().map_err(misuse)
}

/// Leaves out the Java stack trace that follows a name node's message.
pub fn plain(error: HdfsError) -> io::Error {
    let (kind, message) = match error {
        HdfsError::IOError(cause) => return cause,
        HdfsError::FileNotFound(_) => return io::Error::new(ErrorKind::NotFound, "there is no such file or folder"),
        HdfsError::AlreadyExists(message) => (ErrorKind::AlreadyExists, message),
        HdfsError::DataTransferError(_) => (ErrorKind::ConnectionAborted, error.to_string()),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            let kind = match class.rsplit('.').next() {
                Some("FileNotFoundException") => ErrorKind::NotFound,
                Some("ParentNotDirectoryException") => ErrorKind::NotADirectory,
                // The name node has no class of its own for this.
                Some("AccessControlException") if message.contains("is not a directory") => ErrorKind::NotADirectory,
                Some("AccessControlException") => ErrorKind::PermissionDenied,
                _ => ErrorKind::Other,
            };
            (kind, message)
        }
        other => (ErrorKind::Other, other.to_string()),
    };
    io::Error::new(kind, message.split("\n\tat ").next().unwrap_or_default().trim_end())
}
