//! The `Describe` actions.

use std::collections::BTreeMap;

use super::run::IMAGE_DEVICES;
use super::{Attachment, Error, Form, IMAGE, Machine, State, Tags, catalog};

fn tag_set(tags: &Tags) -> String {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
    let item = |(key, value): (&String, &String)| {
        format!("<item><key>{}</key><value>{}</value></item>", escaped(key), escaped(value))
    };
    format!("<tagSet>{}</tagSet>", tags.iter().map(item).collect::<String>())
}

fn passes(filters: &BTreeMap<&str, Vec<&str>>, tags: &Tags, fields: &[(&str, &str)]) -> bool {
    filters.iter().all(|(name, values)| match name.strip_prefix("tag:") {
        Some(key) => tags.get(key).is_some_and(|value| values.contains(&value.as_str())),
        None => values.contains(&fields.iter().find(|field| field.0 == *name).expect("a filter that EC2 has").1),
    })
}

impl Machine {
    pub(super) fn xml(&self) -> String {
        let Self { id, launch_index, state, launched, .. } = self;
        let reason = self
            .reason
            .map(|code| format!("<stateReason><code>{code}</code><message>{code}: why</message></stateReason>"));
        format!(
            "<item><instanceId>{id}</instanceId><instanceState><name>{state}</name></instanceState>\
             <amiLaunchIndex>{launch_index}</amiLaunchIndex><instanceType>{}</instanceType>\
             <launchTime>{launched:.3}</launchTime>{}{}</item>",
            self.order.get("InstanceType"),
            reason.unwrap_or_default(),
            tag_set(&self.tags),
        )
    }
}

impl Attachment {
    fn status(&self) -> &str {
        if self.holder.is_some() { "in-use" } else { "available" }
    }

    fn xml(&self) -> String {
        let Self { id, created, .. } = self;
        let own = match id.starts_with("vol") {
            true => format!("<volumeId>{id}</volumeId><createTime>{created}</createTime>"),
            false => format!("<networkInterfaceId>{id}</networkInterfaceId>"),
        };
        format!("<item>{own}<status>{}</status>{}</item>", self.status(), tag_set(&self.tags))
    }
}

impl State {
    pub(super) fn describe(&self, form: &Form) -> Result<String, Error> {
        let filters = form.filters();
        if filters.values().map(Vec::len).sum::<usize>() > 200 {
            return Err((400, "FilterLimitExceeded"));
        }
        let attachments = |kind| {
            let of_kind = self.attachments.iter().filter(|it| it.id.starts_with(kind));
            of_kind.filter(|it| passes(&filters, &it.tags, &[("status", it.status())])).map(Attachment::xml).collect()
        };
        let (set, items) = match form.get("Action") {
            "DescribeInstances" => ("reservationSet", self.reservations(&filters)),
            "DescribeSpotInstanceRequests" => ("spotInstanceRequestSet", self.spot_requests(&filters)),
            "DescribeVolumes" => ("volumeSet", attachments("vol")),
            "DescribeNetworkInterfaces" => ("networkInterfaceSet", attachments("eni")),
            "DescribeImages" => ("imagesSet", vec![image(form.get("ImageId.1"))?]),
            _ => catalog::describe(form)?,
        };
        let from = form.get("NextToken").parse().unwrap_or(0);
        if from > 0 && self.troubles.fails_later_pages {
            return Err((503, "Unavailable"));
        }
        let to = items.len().min(from + self.page_size.unwrap_or(form.get("MaxResults").parse().unwrap_or(1000)));
        let next = if to < items.len() { format!("<nextToken>{to}</nextToken>") } else { String::new() };
        Ok(format!("<{set}>\n{}</{set}>{next}", items[from.min(to)..to].concat()))
    }

    fn spot_requests(&self, filters: &BTreeMap<&str, Vec<&str>>) -> Vec<String> {
        let requests = self.living().filter_map(|it| {
            let code = if it.is_marked { "marked-for-termination" } else { "fulfilled" };
            passes(filters, &it.order.tags_for("spot-instances-request"), &[("status-code", code)])
                .then(|| format!("<item><instanceId>{}</instanceId><status><code>{code}</code></status></item>", it.id))
        });
        requests.collect()
    }

    fn reservations(&self, filters: &BTreeMap<&str, Vec<&str>>) -> Vec<String> {
        let in_sight = self
            .machines
            .iter()
            .filter(|it| !(it.is_lagging && self.troubles.lags) || filters.contains_key("instance-id"));
        let found = in_sight
            .filter(|it| passes(filters, &it.tags, &[("instance-id", &it.id), ("instance-state-name", it.state)]));
        found.map(|machine| format!("<item><instancesSet>{}</instancesSet></item>", machine.xml())).collect()
    }
}

/// Any that starts like [`IMAGE`] exists.
fn image(id: &str) -> Result<String, Error> {
    if !id.starts_with(IMAGE) {
        return Err((400, "InvalidAMIID.NotFound"));
    }
    let volume = "<ebs><volumeSize>8</volumeSize><deleteOnTermination>false</deleteOnTermination></ebs>";
    let volumes =
        IMAGE_DEVICES.map(|device| format!("<item><deviceName>{device}</deviceName>{volume}</item>")).concat();
    Ok(format!(
        "<item><imageState>available</imageState><architecture>x86_64</architecture>\
         <rootDeviceName>/dev/xvda</rootDeviceName><blockDeviceMapping>{volumes}\
         <item><deviceName>/dev/sdb</deviceName><virtualName>ephemeral0</virtualName></item></blockDeviceMapping></item>"
    ))
}
