//! Its `[Cloud]` sections. No credential is read.

use anyhow::Result;

use super::ini::Ini;
use super::{Draft, values};

const CREDENTIALS: &str = "Cloud Credentials";
const CREATE: &str = "Cloud Create";

struct Section<'a> {
    ini: &'a Ini<'a>,
    draft: &'a mut Draft,
}

pub fn write(ini: &Ini<'_>, draft: &mut Draft) -> Result<()> {
    let provider = ini.take("Cloud", "provider", values::text)?.unwrap_or_default().to_lowercase();
    draft.table("[[cloud]]");
    draft.set("name", "main");
    let write_own_keys = match provider.as_str() {
        "ec2" => Section::ec2,
        "gce" => Section::gce,
        "azure" => Section::azure,
        _ => {
            draft.remind("write cloud.sh, as docs/exec.md describes: the provider is not ec2, gce or azure".into());
            draft.set("driver", "exec");
            draft.set("command", vec!["./cloud.sh"]);
            return Ok(());
        }
    };
    draft.remind(format!("give the daemon credentials, as docs/{provider}.md describes: none were copied"));
    draft.remind("copy deploy/slurm/boot.sh here, and name it as `user_data`".into());
    draft.set("driver", provider);
    write_own_keys(&mut Section { ini, draft })
}

impl Section<'_> {
    fn ec2(&mut self) -> Result<()> {
        let region = self.or_example("region", self.text(CREDENTIALS, "region")?, "us-east-1");
        self.draft.set("region", region);
        self.image("image_id", "ami-00000000")?;
        self.draft.set_some("subnets", self.list(CREATE, "subnet_id")?);
        self.draft.set_some("security_groups", self.list(CREATE, "security_groups")?);
        self.draft.set_some("key_name", self.text(CREATE, "ex_keyname")?);
        self.draft.set_some("instance_profile", self.text(CREATE, "ex_iamprofile")?);
        self.draft.comment("If nodes reach the internet through an address of their own: public_ip = true");
        Ok(())
    }

    fn gce(&mut self) -> Result<()> {
        let project = self.or_example("project", self.text(CREDENTIALS, "project")?, "my-project");
        self.draft.set("project", project);
        let zone = self.or_example("zones", self.text(CREDENTIALS, "datacenter")?, "us-central1-a");
        self.draft.set("zones", vec![zone]);
        self.image("image", "my-image")?;
        if let Some(network) = self.text(CREATE, "network")? {
            self.draft
                .comment("This is the network's name, which its subnet has too unless the network is a custom one.");
            self.draft.set("subnet", network);
        }
        self.draft.set_some("network_tags", self.list("Cloud List", "tags")?);
        let address = self.text(CREATE, "external_ip")?;
        self.draft.set_some("public_ip", address.map(|address| !address.eq_ignore_ascii_case("none")));
        Ok(())
    }

    fn azure(&mut self) -> Result<()> {
        let subscription =
            self.or_example("subscription", self.text(CREDENTIALS, "subscription_id")?, "my-subscription");
        let group = self.or_example("resource_group", self.text("Cloud List", "ex_resource_group")?, "my-group");
        let location = self.or_example("location", self.text(CREDENTIALS, "region")?, "westeurope");
        let network = self.or_example("subnet's network", self.text(CREATE, "ex_network")?, "my-network");
        let subnet = self.text(CREATE, "ex_subnet")?.unwrap_or("default".into());
        let networks =
            format!("/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/virtualNetworks");
        self.draft.set("subscription", subscription);
        self.draft.set("resource_group", group);
        self.draft.set("location", location);
        self.draft.set("subnet", format!("{networks}/{network}/subnets/{subnet}"));
        self.draft.set_some("tenant", self.text(CREDENTIALS, "tenant_id")?);
        self.draft.set_some("admin_user", self.text(CREATE, "ex_user_name")?);
        // A disk in a storage account is no image that Azure still boots from.
        let image = self.text(CREATE, "image")?.filter(|image| !image.contains("://"));
        let image = self.or_example("image", image, "publisher:offer:sku:version");
        self.draft.set("image", image);
        let key = self.or_example("ssh_key", None, "ssh-ed25519 AAAA");
        self.draft.set("ssh_key", key);
        Ok(())
    }

    fn image(&mut self, key: &str, example: &str) -> Result<()> {
        let image = self.or_example("image", self.text(CREATE, key)?, example);
        self.draft.set("image", image);
        Ok(())
    }

    /// Only its first line: a mistyped key below it, which may hold a secret, reads as a continuation.
    fn text(&self, section: &str, key: &str) -> Result<Option<String>> {
        let text = self.ini.take(section, key, values::text)?;
        Ok(text.and_then(|text| Some(text.trim().lines().next()?.to_owned())))
    }

    fn list(&self, section: &str, key: &str) -> Result<Option<Vec<String>>> {
        let text = self.ini.take(section, key, values::text)?;
        Ok(text.map(|text| {
            text.split([',', '\n']).map(str::trim).filter(|word| !word.is_empty()).map(Into::into).collect()
        }))
    }

    fn or_example(&mut self, what: &str, given: Option<String>, example: &str) -> String {
        given.unwrap_or_else(|| {
            self.draft.remind(format!("fill in the cloud's {what}: the value here is only an example"));
            example.to_owned()
        })
    }
}
