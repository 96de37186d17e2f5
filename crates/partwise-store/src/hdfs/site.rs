//! The client's side of Hadoop's configuration. `hdfs-native` reads the same files, but heeds little of them and does
//! not tell what it found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::network::misuse;

#[derive(Default)]
pub struct Site {
    /// With no blanks around a name or a value.
    properties: BTreeMap<String, String>,
    /// Why some may be missing.
    problem: Option<String>,
}

const UMASK: &str = "fs.permissions.umask-mode";

impl Site {
    pub fn read() -> Self {
        let mut site = Self::default();
        let folder = env::var_os("HADOOP_CONF_DIR").map(PathBuf::from);
        let Some(folder) = folder.or_else(|| Some(Path::new(&env::var_os("HADOOP_HOME")?).join("etc/hadoop"))) else {
            return Self { problem: Some("HADOOP_CONF_DIR is not set".into()), ..site };
        };
        for file in ["core-site.xml", "hdfs-site.xml"].map(|name| folder.join(name)) {
            if let Err(cause) = fs::read_to_string(&file).and_then(|xml| site.add(&xml)) {
                site.problem.get_or_insert(format!("cannot read {} ({cause})", file.display()));
            }
        }
        site
    }

    fn add(&mut self, xml: &str) -> io::Result<()> {
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        for property in roxmltree::Document::parse_with_options(xml, options).map_err(io::Error::other)?.descendants() {
            let field = |tag| property.children().find(|field| field.has_tag_name(tag))?.text().map(str::trim);
            if let (Some(name), Some(value)) = (field("name"), field("value")) {
                let name = if name == "fs.default.name" { "fs.defaultFS" } else { name };
                self.properties.insert(name.into(), value.into());
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// The name node or name service of `fs.defaultFS`.
    pub fn default_authority(&self) -> io::Result<&str> {
        match self.get("fs.defaultFS").and_then(|value| value.strip_prefix("hdfs://")?.split('/').next()) {
            Some(authority) if !authority.is_empty() => Ok(authority),
            _ => {
                let problem = self.problem.as_deref().unwrap_or("fs.defaultFS is not an hdfs:// address");
                Err(misuse(format_args!("{problem}; name the cluster, as in hdfs://HOST:PORT/PATH")))
            }
        }
    }

    /// The ids of a name service's name nodes. A host has none.
    pub fn name_nodes(&self, service: &str) -> Vec<&str> {
        let ids = self.get(&format!("dfs.ha.namenodes.{service}")).unwrap_or_default();
        ids.split(',').map(str::trim).filter(|id| !id.is_empty()).collect()
    }

    /// The properties that make a client try these name nodes of `service`, in this order.
    pub fn trying(&self, service: &str, ids: &[&str]) -> Vec<(String, String)> {
        let mut properties = vec![
            (format!("dfs.ha.namenodes.{service}"), ids.join(",")),
            (format!("dfs.client.failover.random.order.{service}"), "false".into()),
        ];
        for id in ids {
            let name = format!("dfs.namenode.rpc-address.{service}.{id}");
            properties.extend(self.get(&name).map(|address| (name.clone(), address.into())));
        }
        properties
    }

    /// `mode` without the bits that the umask takes away.
    pub fn masked(&self, mode: u32) -> io::Result<u32> {
        let text = self.get(UMASK).unwrap_or("022");
        let umask = parse_umask(text).ok_or_else(|| misuse(format_args!("{UMASK} is '{text}', which is no umask")))?;
        Ok(mode & !umask)
    }

    /// `None` leaves it to the name node.
    pub fn replication(&self) -> Option<u32> {
        self.get("dfs.replication")?.parse().ok()
    }

    /// `None` leaves it to the name node.
    pub fn block_bytes(&self) -> Option<u64> {
        let text = self.get("dfs.blocksize")?.to_ascii_lowercase();
        match ['k', 'm', 'g'].iter().position(|&unit| text.ends_with(unit)) {
            Some(unit) => text[..text.len() - 1].parse::<u64>().ok()?.checked_mul(1024 << (10 * unit)),
            None => text.parse().ok(),
        }
    }
}

/// Reads `027`, or `u=rwx,g=rx,o=`, which lists what is allowed.
fn parse_umask(text: &str) -> Option<u32> {
    if let Ok(umask) = u32::from_str_radix(text, 8) {
        return Some(umask);
    }
    let mut allowed = 0;
    for clause in text.split(',') {
        let (classes, rights) = clause.trim().split_once(['=', '+'])?;
        for class in if classes.is_empty() { "a" } else { classes }.chars() {
            for right in rights.chars() {
                allowed |= [0o100, 0o010, 0o001, 0o111]["ugoa".find(class)?] << "xwr".find(right)?;
            }
        }
    }
    Some(0o777 & !allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(name: &str, value: &str) -> Site {
        let mut site = Site::default();
        let property = format!("<property><name>{name}</name><value>{value}</value></property>");
        site.add(&format!("<configuration>{property}</configuration>")).unwrap();
        site
    }

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        assert_eq!(Site::default().masked(0o666).unwrap(), 0o644);
        for text in ["027", " 0027\n", "u=rwx,g=rx,o=", "ug=rx,u+w"] {
            assert_eq!(site(UMASK, text).masked(0o777).unwrap(), 0o750, "{text}");
        }
        assert!(site(UMASK, "u=all").masked(0o777).is_err());
    }

    #[test]
    fn a_block_size_may_have_a_unit() {
        for text in ["2097152", "2048k", "2M"] {
            assert_eq!(site("dfs.blocksize", text).block_bytes(), Some(2 << 20));
        }
    }

    #[test]
    fn name_nodes_may_be_listed_with_blanks() {
        assert_eq!(site("dfs.ha.namenodes.prod", "nn1, nn2,\n nn3").name_nodes("prod"), ["nn1", "nn2", "nn3"]);
    }
}
