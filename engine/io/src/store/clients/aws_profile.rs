//! The profiles in `~/.aws/credentials` and `~/.aws/config`, as the AWS command line keeps them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use tributary_plan::{Error, Result};

use super::configuration::read_if_present;

/// A profile with one of these gets its keys from a program or a service that we do not call.
const OTHER_SOURCES: [&str; 4] = [
    "credential_process",
    "role_arn",
    "sso_session",
    "sso_start_url",
];

pub(super) struct Profile {
    name: String,
    /// `None` if neither file has the profile.
    values: Option<BTreeMap<String, String>>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.is_empty())
}

impl Profile {
    /// The one that `AWS_PROFILE` names, or else the default.
    pub fn load() -> Result<Self> {
        let name = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
        let mut values: Option<BTreeMap<_, _>> = None;
        for (own_path, usual_name) in [
            ("AWS_CONFIG_FILE", "config"),
            ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ] {
            let usual = || Some(env::home_dir()?.join(".aws").join(usual_name));
            let path = variable(own_path).map(PathBuf::from).or_else(usual);
            // A service's user often may not enter the home folder that it was started with.
            let Some(path) = path.filter(|it| it.exists()) else {
                continue;
            };
            let text = read_if_present(&path)?.unwrap_or_default();
            if let Some(found) = section(&String::from_utf8_lossy(&text), &name) {
                values.get_or_insert_default().extend(found);
            }
        }
        Ok(Self { name, values })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.as_ref()?.get(key).cloned()
    }

    /// A profile whose keys we cannot get is refused. Otherwise we would sign in with the machine's
    /// identity, and not with the one that the user meant.
    pub fn check_is_usable(&self) -> Result<()> {
        let name = &self.name;
        if self.values.is_none() && name != "default" {
            let problem = format!("there is no AWS profile `{name}`, which AWS_PROFILE names");
            return Err(Error::plain(problem));
        }
        match OTHER_SOURCES.iter().find(|key| self.get(key).is_some()) {
            Some(key) => Err(
                Error::unsupported(format!("`{key}` in the AWS profile `{name}`")).with_help(
                    "put its keys in the environment, with `aws configure export-credentials`",
                ),
            ),
            None => Ok(()),
        }
    }
}

/// The settings under `[name]` or `[profile name]`.
fn section(text: &str, name: &str) -> Option<BTreeMap<String, String>> {
    let (mut values, mut is_inside) = (None, false);
    for line in text.lines().map(str::trim) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            is_inside = title.strip_prefix("profile ").unwrap_or(title).trim() == name;
            if is_inside {
                values.get_or_insert_with(BTreeMap::new);
            }
        } else if is_inside
            && let (Some(values), Some((key, value))) = (&mut values, line.split_once('='))
        {
            // A key after `#` or `;` is one that nothing asks for.
            values.insert(key.trim().to_lowercase(), value.trim().to_owned());
        }
    }
    values
}
