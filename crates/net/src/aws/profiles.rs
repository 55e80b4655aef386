//! The profiles in AWS's shared files, and the settings that variables override.

use std::collections::HashMap;
use std::path::Path;

use nats_sink_model::record::Reason;
use reqsign_core::Context;

/// A nested setting is named after its parent, as in `s3.endpoint_url`. No value is empty.
pub(super) type Section = HashMap<String, String>;

/// Both files as they are now, under the config file's headings.
pub(super) struct Profiles {
    context: Context,
    sections: HashMap<String, Section>,
    /// The profile in force.
    pub selected: String,
}

impl Profiles {
    /// Fails if the profile that `name` or `AWS_PROFILE` asks for is in neither file.
    pub fn read(context: &Context, name: Option<&str>) -> Result<Self, Reason> {
        let variable = |name| context.env_var(name);
        let asked = name
            .map(str::to_owned)
            .or_else(|| variable("AWS_PROFILE"))
            .or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let profiles = Self {
            context: context.clone(),
            sections: read_sections(context)?,
            selected: asked.clone().unwrap_or_else(|| "default".into()),
        };
        if let Some(name) = asked {
            profiles.profile(&name)?;
        }
        Ok(profiles)
    }

    pub fn profile(&self, name: &str) -> Result<&Section, Reason> {
        self.sections.get(&format!("profile {name}")).ok_or_else(|| {
            Reason::new(format_args!(
                "the AWS profile {name:?} is in neither the config file nor the credentials file; \
                 add it, or correct the name in profile_name, AWS_PROFILE or source_profile"
            ))
        })
    }

    /// The variable `AWS_<NAME>`, or else the selected profile's entry.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.variable(name).or_else(|| self.entry(name))
    }

    pub fn region(&self) -> Option<String> {
        self.variable("region")
            .or_else(|| self.variable("default_region"))
            .or_else(|| self.entry("region"))
    }

    /// In the order of AWS's own tools: variables first, and the service's own before the general.
    pub fn endpoint_url(&self, service_id: &str) -> Result<Option<String>, Reason> {
        let ignored = self.setting("ignore_configured_endpoint_urls");
        if ignored.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let from_variable = self
            .variable(&format!("endpoint_url_{service_id}"))
            .or_else(|| self.variable("endpoint_url"));
        let (None, Some(name)) = (&from_variable, self.entry("services")) else {
            return Ok(from_variable.or_else(|| self.entry("endpoint_url")));
        };
        let services = self
            .sections
            .get(&format!("services {name}"))
            .ok_or_else(|| {
                format!(
                    "the AWS config file lacks the section [services {name}] that its profile names"
                )
            })?;
        let own = services.get(&format!("{service_id}.endpoint_url"));
        Ok(own.cloned().or_else(|| self.entry("endpoint_url")))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.context
            .env_var(&format!("AWS_{}", name.to_uppercase()))
    }

    fn entry(&self, name: &str) -> Option<String> {
        self.profile(&self.selected).ok()?.get(name).cloned()
    }
}

fn read_sections(context: &Context) -> Result<HashMap<String, Section>, Reason> {
    let mut sections = HashMap::<String, Section>::new();
    let config = read_file(context, "AWS_CONFIG_FILE", "~/.aws/config")?;
    let credentials = read_file(context, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
    let config = config
        .into_iter()
        .map(|(heading, section)| match &*heading {
            "default" => ("profile default".to_owned(), section),
            _ => (heading, section),
        });
    let as_profile = |(name, section)| (format!("profile {name}"), section);
    for (heading, section) in config.chain(credentials.into_iter().map(as_profile)) {
        sections.entry(heading).or_default().extend(section);
    }
    Ok(sections)
}

/// A file that is there and cannot be read is an error, because it may name another identity.
fn read_file(
    context: &Context,
    variable: &str,
    usual: &str,
) -> Result<Vec<(String, Section)>, Reason> {
    let path = context.env_var(variable).unwrap_or_else(|| usual.into());
    let path = context.expand_home_dir(&path);
    let Some(path) = path.filter(|path| Path::new(path).is_file()) else {
        return Ok(Vec::new());
    };
    let text = std::fs::read_to_string(&path).map_err(|e| format!("cannot read {path}: {e}"))?;
    parse(&text).map_err(|line| format!("line {line} of {path} is no [section] or setting").into())
}

/// Libraries for INI drop the indentation, which alone tells a nested setting from its neighbour.
fn parse(text: &str) -> Result<Vec<(String, Section)>, usize> {
    let mut sections = Vec::<(String, Section)>::new();
    let mut parent: Option<(usize, String)> = None;
    for (whole, number) in text.trim_start_matches('\u{feff}').lines().zip(1_usize..) {
        let (line, depth) = (whole.trim(), whole.len() - whole.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let words: Vec<_> = heading.split_whitespace().collect();
            sections.push((words.join(" ").replace('"', ""), Section::new()));
            parent = None;
            continue;
        }
        let (name, value) = line.split_once(['=', ':']).ok_or(number)?;
        let (name, value) = (name.trim().to_lowercase(), value.trim());
        parent.take_if(|(level, _)| depth <= *level);
        let (_, section) = sections.last_mut().ok_or(number)?;
        match &parent {
            None if value.is_empty() => parent = Some((depth, name)),
            Some(_) if value.is_empty() => {}
            None => drop(section.insert(name, value.into())),
            Some((_, parent)) => drop(section.insert(format!("{parent}.{name}"), value.into())),
        }
    }
    Ok(sections)
}
