//! What only EC2 asks of a driver.

use base64::Engine;
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{Batch, Cloud, InstanceRef, InstanceState, RefusalKind, Scope};
use serde_json::json;

use super::fake::Form;
use super::{Lab, SCRIPT};
use crate::conformance::{Subject, Trouble};
use crate::support::{CLUSTER, OWNER, batch, boot, complaints, size_named};

impl Lab {
    fn batch(&self, indexes: impl IntoIterator<Item = usize>) -> Batch {
        batch("b1", indexes, &self.size(), self.zone())
    }

    fn launches(&self) -> Vec<Form> {
        self.fake.state().sent("RunInstances")
    }
}

async fn create(cloud: &dyn Cloud, batch: &Batch) -> Vec<InstanceRef> {
    let created = cloud.create(batch).await.unwrap();
    created.into_iter().map(|it| InstanceRef { id: it.outcome.unwrap(), name: it.name }).collect()
}

fn user_data(order: &Form) -> String {
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(order.get("UserData")).unwrap()).unwrap()
}

#[tokio::test]
async fn every_key_reaches_the_launch() {
    let lab = Lab::start().await;
    let common = json!({
        "disk": "50GiB", "disk_type": "io2", "disk_iops": 4000, "disk_key": "alias/k", "metadata_hop_limit": 2,
        "launch_template": "lt-1:3", "disk_price": 0.073, "public_ip": true, "public_ip_price": 0.005,
        "placement_group": "close", "tags": { "team": "a&b=c <d>" },
    });
    let own = json!({ "security_groups": ["sg-1", "sg-2"], "instance_profile": "arn:aws:iam::1:instance-profile/n", "key_name": "k" });
    let cloud = lab.settings(common, own, "").connect().unwrap();
    create(&*cloud, &Batch { together: true, ..lab.batch(0..2) }).await;
    let burstable = Size { name: "t3.small".into(), ..Size::default() };
    create(&*cloud, &Batch { together: true, ..batch("b2", 0..1, &burstable, Some("eu-west-1a".into())) }).await;

    let [first, second] = &lab.launches()[..] else { panic!() };
    for (key, in_first, in_second) in [
        ("InstanceType", "m7i.large", "t3.small"),
        ("MetadataOptions.HttpTokens", "required", "required"),
        ("InstanceInitiatedShutdownBehavior", "terminate", "terminate"),
        ("CreditSpecification.CpuCredits", "", "standard"),
        ("Placement.GroupName", "close", ""),
        ("Placement.AvailabilityZone", "", "eu-west-1a"),
        ("NetworkInterface.1.SubnetId", "subnet-a", ""),
        ("NetworkInterface.1.SecurityGroupId.2", "sg-2", "sg-2"),
        ("NetworkInterface.1.AssociatePublicIpAddress", "true", "true"),
        ("IamInstanceProfile.Arn", "arn:aws:iam::1:instance-profile/n", "arn:aws:iam::1:instance-profile/n"),
        ("MetadataOptions.HttpPutResponseHopLimit", "2", "2"),
        ("LaunchTemplate.LaunchTemplateId", "lt-1", "lt-1"),
        ("LaunchTemplate.Version", "3", "3"),
        ("BlockDeviceMapping.1.Ebs.Iops", "4000", "4000"),
        ("BlockDeviceMapping.2.Ebs.Iops", "", ""),
        ("BlockDeviceMapping.2.Ebs.Encrypted", "true", "true"),
        ("BlockDeviceMapping.3.Ebs.KmsKeyId", "alias/k", ""),
        ("KeyName", "k", "k"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "50", "50"),
        ("BlockDeviceMapping.1.Ebs.VolumeType", "io2", "io2"),
        ("BlockDeviceMapping.2.Ebs.VolumeSize", "8", "8"),
        ("BlockDeviceMapping.3.DeviceName", "/dev/sdg", ""),
        ("BlockDeviceMapping.3.Ebs.VolumeSize", "2", ""),
        // 0.05, less 0.0052 for 52 GiB and 0.005 for the address.
        ("InstanceMarketOptions.SpotOptions.MaxPrice", "0.039800", ""),
    ] {
        assert_eq!((first.get(key), second.get(key)), (in_first, in_second), "{key}");
    }
    let listed = cloud.list(OWNER).await.unwrap();
    assert_eq!(listed[0].tags.as_ref().unwrap()["team"], "a&b=c <d>");
}

#[tokio::test]
async fn each_instance_works_out_the_name_that_it_is_listed_under() {
    let lab = Lab::start().await;
    let own = json!({ "node_metadata_endpoint": lab.fake.url });
    let cloud = lab.settings(json!({}), own, SCRIPT).connect().unwrap();
    create(&*cloud, &lab.batch([3, 7, 8, 205, 206])).await;
    assert_eq!(lab.launches().len(), 2);
    let listed = cloud.list(OWNER).await.unwrap();
    assert_eq!(listed.len(), 5);
    for instance in listed {
        let machine = lab.fake.state().machine(&instance.id).clone();
        assert_eq!(boot(&user_data(&machine.order), machine.launch_index), format!("{} 0\n", instance.name));
    }
}

#[tokio::test]
async fn user_data_that_is_no_script_takes_a_launch_each_only_if_it_holds_the_name() {
    for (template, expected) in [
        (
            "#cloud-config\nhostname: {{name}}",
            vec!["#cloud-config\nhostname: lab-b1-0", "#cloud-config\nhostname: lab-b1-1"],
        ),
        ("#cloud-config\nx: {{cpus}}", vec!["#cloud-config\nx: 2"]),
    ] {
        let lab = Lab::start().await;
        create(&*lab.settings(json!({}), json!({}), template).connect().unwrap(), &lab.batch(0..2)).await;
        let mut sent: Vec<_> = lab.launches().iter().map(user_data).collect();
        sent.sort();
        assert_eq!(sent, expected);
    }
}

#[tokio::test]
async fn part_of_a_lost_launch_that_is_not_listed_yet_stays_unknown() {
    let lab = Lab::start().await;
    lab.inject(Trouble::LostCreateReplies);
    lab.inject(Trouble::LaggingListings);
    lab.driver().create(&lab.batch(0..4)).await.unwrap_err();
    lab.fake.state().troubles.loses_launch_replies = false;
    lab.driver().create(&lab.batch(2..4)).await.unwrap_err();
    assert_eq!(create(&*lab.driver(), &lab.batch(0..4)).await.len(), 4);
    assert_eq!(lab.instances().len(), 4);
}

#[tokio::test]
async fn a_lost_launch_is_found_even_if_its_token_was_forgotten() {
    let lab = Lab::start().await;
    let cloud = lab.driver();
    lab.inject(Trouble::LostCreateReplies);
    cloud.create(&lab.batch(0..4)).await.unwrap_err();
    lab.heal();
    lab.fake.state().troubles.forgets_tokens = true;
    create(&*cloud, &lab.batch(0..4)).await;
    assert_eq!(lab.instances().len(), 4);
}

#[tokio::test]
async fn nodes_wanted_together_are_one_launch_of_all_or_none() {
    let lab = Lab::start().await;
    lab.inject(Trouble::RoomFor(249));
    let created = lab.driver().create(&Batch { together: true, ..lab.batch(0..250) }).await.unwrap();
    assert!(created.iter().all(|it| it.outcome.as_ref().unwrap_err().kind == RefusalKind::Capacity));
    assert_eq!((created.len(), lab.launches().len(), lab.instances().len()), (250, 1, 0));
}

#[tokio::test]
async fn neither_an_unknown_id_nor_a_protected_instance_keeps_the_others_alive() {
    let lab = Lab::start().await;
    let cloud = lab.driver();
    let mut made = create(&*cloud, &lab.batch(0..5)).await;
    let protected = made[3].id.clone();
    lab.fake.state().machine(&protected).is_protected = true;
    made.push(InstanceRef { id: "i-forgotten".into(), name: Name::default() });
    assert!(cloud.destroy(&made).await.unwrap_err().message.contains("OperationNotPermitted"));
    assert_eq!(lab.instances(), std::slice::from_ref(&protected));
    lab.fake.state().machine(&protected).is_protected = false;
    cloud.destroy(&made).await.unwrap();
    assert!(lab.instances().is_empty());
}

#[tokio::test]
async fn what_a_launching_instance_has_not_attached_yet_is_no_stray() {
    let lab = Lab::start().await;
    let cloud = lab.driver();
    let made = create(&*cloud, &lab.batch(0..1)).await;
    lab.fake.state().attachments.iter_mut().for_each(|attachment| attachment.holder = None);
    for (state, left) in [("pending", 4), ("running", 3)] {
        lab.fake.state().machine(&made[0].id).state = state;
        cloud.sweep(OWNER, CLUSTER).await.unwrap();
        assert_eq!(lab.attachments(), left, "young volumes stay in any case");
    }
}

#[tokio::test]
async fn an_error_is_one_line_that_names_the_action_and_holds_no_secret() {
    let lab = Lab::start().await;
    lab.inject(Trouble::Refusals(RefusalKind::Auth));
    let error = lab.driver().list(OWNER).await.unwrap_err();
    assert_eq!(error.message, "DescribeInstances: HTTP 401 AuthFailure: no [hidden]");
    assert_eq!(lab.fake.state().requests.len(), 2, "credentials are renewed once");

    std::fs::write(&lab.credentials, "[default]\ndummy-secret\n").unwrap();
    let error = lab.driver().list(OWNER).await.unwrap_err().message;
    assert!(error.contains("no AWS credentials") && !error.contains("dummy-secret"), "{error}");
}

#[tokio::test]
async fn a_forbidden_launch_is_refused_no_wider_than_its_cause() {
    for (value, error, kind, scope) in [
        ("m7i.large", (403, "UnauthorizedOperation"), RefusalKind::Invalid, Scope::Zone),
        ("spot", (403, "AuthFailure.ServiceLinkedRoleCreationNotPermitted"), RefusalKind::Invalid, Scope::Market),
        ("spot", (400, "SpotMaxPriceTooLow"), RefusalKind::Invalid, Scope::Zone),
        ("spot", (400, "MaxSpotInstanceCountExceeded"), RefusalKind::Quota, Scope::Family),
        ("subnet-a", (400, "InvalidPlacementGroup.InUse"), RefusalKind::Capacity, Scope::Zone),
        ("subnet-a", (403, "Blocked"), RefusalKind::Auth, Scope::Cloud),
    ] {
        let lab = Lab::start().await;
        lab.fake.state().troubles.forbids = Some((value, error));
        let refusal = lab.driver().create(&lab.batch(0..2)).await.unwrap().remove(0).outcome.unwrap_err();
        assert_eq!((refusal.kind, refusal.scope), (kind, scope), "{error:?}");
        assert!(refusal.message.contains(error.1));
    }
}

#[tokio::test]
async fn the_cause_of_a_failed_start_is_passed_on_whenever_it_shows() {
    let lab = Lab::start().await;
    let cloud = lab.settings(json!({ "timeout": "4s" }), json!({}), SCRIPT).connect().unwrap();
    lab.fake.state().troubles.shuts_down = Some("Client.InvalidKMSKey.InvalidState");
    let created = cloud.create(&lab.batch(0..1)).await.unwrap().remove(0);
    assert_eq!(created.failure.unwrap().kind, RefusalKind::Invalid);
    assert!(cloud.list(OWNER).await.unwrap()[0].failure.as_ref().unwrap().message.contains("InvalidKMSKey"));

    let ids = [created.outcome.unwrap()];
    lab.fake.state().end(&ids[0], "Client.VolumeLimitExceeded");
    let found = cloud.look_up(OWNER, &ids).await.unwrap().remove(0);
    assert_eq!((found.state, found.failure.unwrap().kind), (InstanceState::Deleting, RefusalKind::Quota));
    assert_eq!(cloud.look_up(OWNER, &ids).await, Ok(vec![]));
    assert_eq!(
        cloud.console(&InstanceRef { id: found.id, name: found.name }).await.unwrap().unwrap(),
        "cloud-init: no munge key"
    );
}

#[tokio::test]
async fn efa_smt_and_a_capacity_block_reach_only_the_sizes_that_have_them() {
    let lab = Lab::start().await;
    let common = json!({
        "efa": true, "disk": "10GiB", "disk_price": 0.073, "request": { "Monitoring": { "Enabled": true } },
        "override": [{
            "sizes": ["c6in.*"], "smt": false, "image": "ami-0a2",
            "request": { "BlockDeviceMapping": [{ "DeviceName": "/dev/sdx", "Ebs": { "VolumeSize": 5 } }] },
        }],
        "reservation": [{ "id": "cr-1", "size": "c6in.32xlarge", "count": 4, "zone": "subnet-b", "capacity_block": true }],
    });
    let settings = lab.settings(common, json!({ "subnets": ["subnet-a", "subnet-b"] }), SCRIPT);
    let reserved = settings.launch.reserved_sizes(&[size_named("c6in.32xlarge")]).unwrap().remove(0);
    assert_eq!((&*reserved.name, reserved.max_nodes), ("c6in.32xlarge-reserved", Some(4)));
    assert_eq!(reserved.price, "0.001".parse().unwrap(), "only its disk");
    settings.validate(OWNER, std::slice::from_ref(&reserved)).unwrap();
    let cloud = settings.connect().unwrap();
    let elsewhere = cloud.create(&batch("b0", 0..1, &reserved, lab.zone())).await.unwrap().remove(0);
    assert_eq!(elsewhere.outcome.unwrap_err().kind, RefusalKind::Capacity);
    create(&*cloud, &batch("b2", 0..1, &reserved, Some("subnet-b".into()))).await;
    create(&*cloud, &lab.batch(0..1)).await;

    let [first, second] = &lab.launches()[..] else { panic!() };
    for (key, in_first, in_second) in [
        ("ImageId", "ami-0a2", "ami-0a"),
        ("NetworkInterface.1.InterfaceType", "efa", ""),
        ("NetworkInterface.2.InterfaceType", "efa-only", ""),
        ("NetworkInterface.2.NetworkCardIndex", "1", ""),
        ("NetworkInterface.2.DeleteOnTermination", "true", ""),
        ("CpuOptions.CoreCount", "64", ""),
        ("CpuOptions.ThreadsPerCore", "1", ""),
        ("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId", "cr-1", ""),
        ("InstanceMarketOptions.MarketType", "capacity-block", "spot"),
        ("Monitoring.Enabled", "true", "true"),
        ("BlockDeviceMapping.3.DeviceName", "/dev/sdx", "/dev/sdg"),
        ("BlockDeviceMapping.3.Ebs.DeleteOnTermination", "true", "true"),
    ] {
        assert_eq!((first.get(key), second.get(key)), (in_first, in_second), "{key}");
    }
}

#[tokio::test]
async fn check_finds_each_size_that_would_fail() {
    let lab = Lab::start().await;
    lab.fake.state().troubles.forbids = Some(("m7i.2xlarge", (403, "UnauthorizedOperation")));
    let common = json!({ "override": [{ "sizes": ["m7i.large"], "smt": false }] });
    let cloud = lab.settings(common, json!({ "subnets": ["subnet-a", "subnet-b"] }), SCRIPT).connect().unwrap();
    let fraction = Size { capacity: Resources::new(2, 1000, 1), ..size_named("g6f.large") };
    let two_cpus = Size { capacity: Resources::new(2, 1000, 0), ..size_named("m7i.large") };
    let sizes = [fraction, two_cpus, size_named("m7i.2xlarge"), size_named("c6in.32xlarge"), size_named("x9.vast")];
    let expected = "\
        size x9.vast: eu-west-1 does not offer x9.vast\n\
        size m7i.large: m7i.large has only 1 CPUs, 8192 MiB and 0 GPUs\n\
        warning: size g6f.large: not sold in subnet-a\n\
        warning: size c6in.32xlarge: even one node is more than the quota L-1216C47A (vCPUs of on-demand Standard instances), which is 64\n\
        size m7i.2xlarge: in subnet-a, RunInstances: HTTP 403 UnauthorizedOperation: no [hidden]\n";
    assert_eq!(complaints(&cloud.check(OWNER, &sizes).await), expected);
    assert!(lab.instances().is_empty());
}
