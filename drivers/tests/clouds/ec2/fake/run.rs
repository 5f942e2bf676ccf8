//! `RunInstances`.

use std::sync::Arc;

use super::{Attachment, Error, Form, Machine, State};

/// The image's volumes, which it asks to have kept.
pub const IMAGE_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sdf"];

impl State {
    pub(super) fn run(&mut self, form: &Form) -> Result<String, Error> {
        if is_malformed(form) {
            return Err((400, "InvalidParameterCombination"));
        }
        if let Some((_, error)) = self.troubles.forbids.filter(|(value, _)| form.0.values().any(|own| own == value)) {
            return Err(error);
        }
        if form.get("DryRun") == "true" {
            return Err(self.troubles.fails_launches.unwrap_or((412, "DryRunOperation")));
        }
        let token = form.get("ClientToken");
        let is_earlier =
            |machine: &&Machine| machine.order.get("ClientToken") == token && !self.troubles.forgets_tokens;
        let earlier: Vec<_> = self.machines.iter().filter(is_earlier).collect();
        match earlier.first() {
            Some(first) if *first.order != *form => return Err((400, "IdempotentParameterMismatch")),
            Some(_) => return Ok(reservation(earlier)),
            None => {}
        }
        if self.bound_tokens.get(token).is_some_and(|bound| bound != form) && !self.troubles.forgets_tokens {
            return Err((400, "IdempotentParameterMismatch"));
        }
        let admitted = self.admit(form);
        if admitted != Err((503, "RequestLimitExceeded")) {
            self.bound_tokens.insert(token.to_owned(), form.clone());
        }
        let (count, first, order) = (admitted?, self.machines.len(), Arc::new(form.clone()));
        (0..count).for_each(|launch_index| self.make(launch_index, &order));
        let reply = reservation(&self.machines[first..]);
        for place in first..first + count {
            self.machines[place].state = "running";
            if let Some(reason) = self.troubles.shuts_down {
                (self.machines[place].state, self.machines[place].reason) = ("shutting-down", Some(reason));
            }
            if self.troubles.kills_new_instances {
                self.end(&self.machines[place].id.clone(), "Client.VolumeLimitExceeded");
            }
        }
        Ok(reply)
    }

    fn admit(&mut self, form: &Form) -> Result<usize, Error> {
        self.troubles.fails_launches.map_or(Ok(()), Err)?;
        let [least, most] = ["MinCount", "MaxCount"].map(|key| form.get(key).parse::<usize>().unwrap());
        let wants = ["NetworkInterface.1.SubnetId", "InstanceMarketOptions.MarketType"].map(|key| form.get(key));
        let count = self.troubles.room.map_or(most, |room| room.min(most));
        if count < least || wants.iter().any(|want| self.troubles.sold_out.contains(want)) {
            return Err((500, "InsufficientInstanceCapacity"));
        }
        self.take("launched instances", count, 1000.0, 2.0)?;
        self.troubles.room = self.troubles.room.map(|room| room - count);
        Ok(count)
    }

    fn make(&mut self, launch_index: usize, order: &Arc<Form>) {
        let (id, now) = (format!("i-{:017x}", self.machines.len()), jiff::Timestamp::now());
        let mappings = order.each("BlockDeviceMapping", "DeviceName");
        let is_mapped = |device: &&str| mappings.iter().any(|at| order.field(at, "DeviceName") == *device);
        let unmapped = IMAGE_DEVICES.into_iter().filter(|device| !is_mapped(device)).map(|_| false);
        let volumes = mappings.iter().map(|at| order.field(at, "Ebs.DeleteOnTermination") == "true").chain(unmapped);
        let interface = ("eni", "network-interface", order.get("NetworkInterface.1.DeleteOnTermination") == "true");
        for (place, (kind, resource, goes)) in
            volumes.map(|goes| ("vol", "volume", goes)).chain([interface]).enumerate()
        {
            let (holder, tags) = (Some(id.clone()), order.tags_for(resource));
            let id = format!("{kind}-{id}-{place}");
            self.attachments.push(Attachment { id, holder, goes_with_holder: goes, tags, created: now });
        }
        self.machines.push(Machine {
            id,
            launch_index,
            state: "pending",
            reason: None,
            tags: order.tags_for("instance"),
            order: order.clone(),
            launched: now,
            is_lagging: self.troubles.lags,
            is_protected: false,
            is_marked: false,
        });
    }
}

/// In no promised order.
fn reservation<'a>(machines: impl IntoIterator<Item = &'a Machine, IntoIter: DoubleEndedIterator>) -> String {
    format!("<instancesSet>{}</instancesSet>", machines.into_iter().rev().map(Machine::xml).collect::<String>())
}

fn is_malformed(form: &Form) -> bool {
    let lacks_iops =
        |at: &String| form.field(at, "Ebs.VolumeType").starts_with("io") && form.field(at, "Ebs.Iops").is_empty();
    let has = |key| !form.get(key).is_empty();
    form.get("UserData").len() > (16 * 1024usize).div_ceil(3) * 4
        || form.each("BlockDeviceMapping", "DeviceName").iter().any(lacks_iops)
        || (form.get("InstanceType").starts_with("t3") && has("Placement.GroupName"))
        || (has("NetworkInterface.2.DeviceIndex") && has("NetworkInterface.1.AssociatePublicIpAddress"))
}
