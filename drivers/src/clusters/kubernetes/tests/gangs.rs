use std::time::Duration;

use serde_json::{Value, json};

use super::{HOST, World, asking, labelled, merged, owned_by, spec};
use crate::clusters::kubernetes::view::{Admission, Admitted};

fn of_cpus(cpu: &str, pod: Value) -> Value {
    merged(pod, spec(json!({ "containers": [asking(cpu)] })))
}

fn in_volcano_group(reason: &str) -> Value {
    let condition = json!({ "type": "PodScheduled", "status": "False", "reason": reason });
    json!({ "metadata": { "annotations": { "scheduling.k8s.io/group-name": "g" } }, "status": { "conditions": [condition] } })
}

impl World {
    /// `ID NODESxPODS`, or `ID held`.
    fn rows(&mut self) -> Vec<String> {
        let rows = self.look().queue.waiting.iter().map(|job| match &job.held {
            Some(_) => format!("{} held", job.id),
            None => format!("{} {}x{}", job.id, job.shape.nodes, job.shape.need.pods),
        });
        rows.collect()
    }

    fn pods(&mut self, count: u32, pod: &Value) -> &mut Self {
        (0..count).fold(self, |world, index| world.pod(&index.to_string(), pod.clone()))
    }
}

#[test]
fn an_all_or_nothing_job_is_one_job_once_all_its_pods_wait() {
    let mut world = World::new();
    let member = of_cpus("1900m", owned_by("Job", "mpi"));
    world.object("Job", "mpi", spec(json!({ "parallelism": 11 })));
    assert_eq!(world.pods(10, &member).rows(), ["ns/job/mpi held"]);
    assert_eq!(world.pods(11, &member).rows(), ["ns/job/mpi 2x4", "ns/job/mpi 1x3"]);

    world.node("ours-a", "large", json!({}));
    for index in 0..4 {
        assert_eq!(
            world.pod_on("ours-a", &index.to_string(), member.clone()).rows(),
            ["ns/job/mpi 1x4", "ns/job/mpi 1x3"]
        );
        assert!(world.look().queue.waiting.iter().all(|job| job.shape.exclusive == (index < 3)), "{index}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_a_job_that_has_gone_get_nothing_unless_they_outlast_it() {
    let mut world = World::new();
    world.object("Job", "mpi", spec(json!({ "parallelism": 2 }))).pods(2, &of_cpus("7", owned_by("Job", "mpi"))).look();
    world.kinds.gangs.clear();
    assert_eq!(world.rows(), ["ns/job/mpi held"]);
    assert!(world.view.has_deadline());
    tokio::time::advance(Duration::from_secs(61)).await;
    assert_eq!(world.rows(), ["ns/0 1x1", "ns/1 1x1"]);
}

#[test]
fn a_pod_group_counts_the_pods_that_its_scheduler_could_place_and_only_its_minimum_is_a_gang() {
    let mut world = World::new();
    world.pod("0", of_cpus("7", in_volcano_group("Schedulable")));
    assert_eq!(world.object("PodGroup", "g", spec(json!({ "minMember": 2 }))).rows(), [""; 0]);
    assert_eq!(world.pod("1", of_cpus("7", in_volcano_group("Unschedulable"))).rows(), ["ns/podgroup/g 2x1"]);
    assert_eq!(
        world.pod("2", of_cpus("7", in_volcano_group("Unschedulable"))).rows(),
        ["ns/podgroup/g 2x1", "ns/2 1x1"]
    );
    world.kinds.gangs.clear();
    assert_eq!(world.rows(), ["ns/podgroup/g held"]);
}

#[tokio::test(start_paused = true)]
async fn job_sets_and_kubeflow_jobs_are_gangs_of_unlike_pods() {
    let torch = json!({ "metadata": { "ownerReferences": [
        { "apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "g", "controller": true },
    ] } });
    let in_set = merged(
        owned_by("Job", "g-workers-0"),
        json!({ "metadata": { "labels": { "jobset.sigs.k8s.io/jobset-name": "g" } } }),
    );
    let jobs = json!([{ "template": { "spec": {} } }, { "replicas": 2, "template": { "spec": { "parallelism": 1 } } }]);
    for (kind, gang, member) in [
        ("pytorchjob", json!({ "pytorchReplicaSpecs": { "Master": {}, "Worker": { "replicas": 2 } } }), torch),
        ("jobset", json!({ "replicatedJobs": jobs }), in_set),
    ] {
        let (mut world, id) = (World::new(), format!("ns/{kind}/g"));
        assert_eq!(
            world.object(kind, "g", spec(gang.clone())).pods(2, &of_cpus("7", member.clone())).rows(),
            [format!("{id} held")]
        );
        tokio::time::advance(Duration::from_secs(61)).await;
        assert_eq!(world.rows(), [format!("{id} 2x1")]);
        assert_eq!(world.pod("master", member).rows(), [format!("{id} 2x1"), format!("{id} 1x1")]);
        let opted_out = json!({ "metadata": { "labels": { "nodetide/all-or-nothing": "false" } }, "spec": gang });
        assert_eq!(world.object(kind, "g", opted_out).rows(), ["ns/0 1x1", "ns/1 1x1", "ns/master 1x1"]);
    }
}

#[test]
fn a_half_started_gang_comes_first() {
    let mut world = World::new();
    for job in ["a", "b"] {
        world.object("Job", job, spec(json!({ "parallelism": 2 })));
        (0..2).for_each(|index| _ = world.pod(&format!("{job}-{index}"), of_cpus("7", owned_by("Job", job))));
    }
    assert_eq!(world.rows(), ["ns/job/a 2x1", "ns/job/b 2x1"]);
    world.node("ours-a", "large", json!({})).pod_on("ours-a", "b-0", of_cpus("7", owned_by("Job", "b")));
    assert_eq!(world.rows(), ["ns/job/b 1x1", "ns/job/a 2x1"]);
}

#[test]
fn a_provisioning_request_stands_for_its_pods_until_they_all_have_nodes() {
    let mut world = World::new();
    let request = |class: &str| {
        spec(
            json!({ "provisioningClassName": class, "podSets": [{ "count": 2, "podTemplateRef": { "name": "main" } }] }),
        )
    };
    assert_eq!(world.object("ProvisioningRequest", "r", request("queued-provisioning.gke.io")).rows(), [""; 0]);
    let ours = request("best-effort-atomic-scale-up.autoscaling.x-k8s.io");
    assert_eq!(world.object("ProvisioningRequest", "r", ours.clone()).rows(), ["ns/provisioningrequest/r held"]);
    let template =
        spec(json!({ "containers": [asking("7")], "tolerations": [{ "key": "nodetide", "value": "batch" }] }));
    assert_eq!(
        world.object("PodTemplate", "main", json!({ "template": template })).rows(),
        ["ns/provisioningrequest/r 2x1"]
    );
    let admission = Admission { rows: vec!["ns/provisioningrequest/r".into()], of: Admitted::Request("ns/r".into()) };
    assert_eq!(world.view.admissions, [admission]);

    let provisioned = json!({ "type": "Provisioned", "status": "True", "lastTransitionTime": "2027-01-01T00:00:00Z" });
    world.object("ProvisioningRequest", "r", merged(ours, json!({ "status": { "conditions": [provisioned] } })));
    let consumer = of_cpus(
        "7",
        json!({ "metadata": { "annotations": { "autoscaling.x-k8s.io/consume-provisioning-request": "r" } } }),
    );
    assert_eq!(world.pods(2, &consumer).rows(), ["ns/provisioningrequest/r 2x1"]);
    assert_eq!(world.view.admissions, []);
    assert_eq!(world.pod_on("a", "0", consumer.clone()).rows(), ["ns/provisioningrequest/r 1x1"]);
    assert_eq!(world.pod_on("b", "1", consumer).rows(), [""; 0]);
    world.kinds.pods.clear();
    assert_eq!(world.rows(), [""; 0]);
}

#[test]
fn pods_behind_our_gate_are_demand_and_behind_any_other_are_not() {
    let mut world = World::with(json!({ "scheduling_gate": "nodetide/gang" }), &[]);
    let gated = |gate: &str| {
        let pod = json!({ "spec": { "schedulingGates": [{ "name": gate }] }, "status": { "conditions": null } });
        of_cpus("7", merged(owned_by("Job", "mpi"), pod))
    };
    world.object("Job", "mpi", spec(json!({ "parallelism": 2 })));
    assert_eq!(world.pods(2, &gated("quota")).rows(), ["ns/job/mpi held"]);
    assert_eq!(world.pods(2, &gated("nodetide/gang")).rows(), ["ns/job/mpi 2x1"]);
    assert_eq!(world.view.admissions[0].of, Admitted::GatedPods(vec!["ns/0".into(), "ns/1".into()]));
    // The gates are lifted one by one, and the gang must keep its room meanwhile.
    let lifted = merged(gated(""), spec(json!({ "schedulingGates": null })));
    assert_eq!(world.pod("0", lifted.clone()).rows(), ["ns/job/mpi 2x1"]);
    assert_eq!(world.pod("1", lifted).rows(), ["ns/job/mpi 2x1"]);
    // Nor may an older gang be let go for the same room.
    let older = merged(gated("nodetide/gang"), owned_by("Job", "older"));
    world.object("Job", "older", spec(json!({ "parallelism": 2 }))).pod("-0", older.clone()).pod("-1", older);
    assert_eq!(world.rows(), ["ns/job/mpi 2x1", "ns/job/older 2x1"]);
}

#[test]
fn our_gate_is_lifted_for_a_gang_that_no_size_suits_but_not_while_it_waits_for_a_claim() {
    let mut world = World::with(json!({ "scheduling_gate": "nodetide/gang" }), &[]);
    let gated =
        json!({ "spec": { "schedulingGates": [{ "name": "nodetide/gang" }] }, "status": { "conditions": null } });
    let member = |changes| merged(merged(owned_by("Job", "mpi"), gated.clone()), spec(changes));
    world.object("Job", "mpi", spec(json!({ "parallelism": 2 })));
    let elsewhere = member(json!({ "nodeSelector": { "disk": "tape" } }));
    assert_eq!(world.pods(1, &elsewhere).look().admissions, []);
    let at_once = Admission { rows: Vec::new(), of: Admitted::GatedPods(vec!["ns/0".into(), "ns/1".into()]) };
    assert_eq!(world.pods(2, &elsewhere).look().admissions, [at_once]);
    let claimant = member(json!({ "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": "late" } }] }));
    assert_eq!(world.pods(2, &claimant).look().admissions, []);
}

#[test]
fn a_gang_whose_pods_must_share_a_host_gets_one_node_for_them_all() {
    let mut world = World::new();
    let term = json!({ "labelSelector": { "matchLabels": { "app": "mpi" } }, "topologyKey": HOST });
    let affinity =
        json!({ "affinity": { "podAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } });
    let member = merged(merged(owned_by("Job", "mpi"), labelled("mpi")), spec(affinity));
    world.object("Job", "mpi", spec(json!({ "parallelism": 3 })));
    assert_eq!(world.pods(3, &member).rows(), ["ns/job/mpi 1x3", "ns/1 held", "ns/2 held"]);
}
