//! Fuzz targets for what the API server sends, and for labels and taints as a config writes them.

use nodetide_planner::{Resources, Size};

use super::KubernetesSettings;
use super::labels::LabelOrTaint;
use super::objects::Context;
use super::quantity::Quantity;
use super::tests::kinds::Kinds;
use super::view::View;
use crate::fuzz::fuzz;

/// A pod, a node, a DaemonSet and a Job, one to a line.
const OBJECTS: &str = concat!(
    r#"{"metadata":{"name":"p","namespace":"n","labels":{"a":"b"},"ownerReferences":[{"kind":"Job","name":"j","controller":true}]},"#,
    r#""spec":{"nodeName":"","activeDeadlineSeconds":9,"overhead":{"memory":"1Mi"},"tolerations":[{"operator":"Exists"}],"#,
    r#""containers":[{"resources":{"requests":{"cpu":"250m","memory":"1.5Gi"}},"ports":[{"hostPort":80}]}],"#,
    r#""initContainers":[{"restartPolicy":"Always","resources":{"requests":{"cpu":"1e0"}}}],"nodeSelector":{"a":"5"},"#,
    r#""affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":"#,
    r#"[{"matchExpressions":[{"key":"a","operator":"Gt","values":["4"]}]}]}},"podAntiAffinity":"#,
    r#"{"requiredDuringSchedulingIgnoredDuringExecution":[{"topologyKey":"kubernetes.io/hostname","#,
    r#""labelSelector":{"matchLabels":{"a":"b"}}}]}},"topologySpreadConstraints":[{"maxSkew":1,"labelSelector":{},"#,
    r#""topologyKey":"topology.kubernetes.io/zone","whenUnsatisfiable":"DoNotSchedule"}]},"#,
    r#""status":{"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable"}]}}"#,
    "\n",
    r#"{"metadata":{"name":"o-1","labels":{"a":"5","nodetide/size":"s","nodetide/cloud":"c"}},"spec":{"taints":[{"key":"k"}]},"#,
    r#""status":{"allocatable":{"cpu":"4","memory":"8Gi","pods":"9"},"conditions":[{"type":"Ready","status":"True"}]}}"#,
    "\n",
    r#"{"metadata":{"name":"d"},"spec":{"template":{"spec":{"containers":[{"resources":{"limits":{"cpu":"1"}}}]}}}}"#,
    "\n",
    r#"{"metadata":{"name":"j","namespace":"n"},"spec":{"parallelism":2},"status":{"failed":1}}"#,
);

fn look(text: &str) -> View {
    let context = Context::new(KubernetesSettings::default(), "o");
    let mut size = Size {
        name: "s".into(),
        capacity: Resources::new(4, 8192, 0),
        features: vec!["a=5".into()],
        ..Size::default()
    };
    context.settings.add_labels_and_taints(&mut size, "c", "o").unwrap();
    let (mut kinds, mut view) = (Kinds::default(), View::default());
    for (kind, line) in ["Pod", "Node", "DaemonSet", "Job"].into_iter().zip(text.lines()) {
        _ = serde_json::from_str(line).and_then(|object| kinds.put(kind, object, &context));
    }
    view.set_sizes(&[size], &[vec!["a".into(), "b".into()]], &context);
    kinds.update(&mut view, &context);
    view
}

#[test]
fn objects() {
    assert_eq!((look(OBJECTS).queue.waiting.len(), look(OBJECTS).nodes.len()), (1, 1), "the example is understood");
    fuzz(&[OBJECTS], |text| assert!(look(text).queue.waiting.iter().all(|job| job.shape.nodes > 0)));
}

#[test]
fn quantities() {
    fuzz(&["250m", "+1.5Gi", "12e-3", "7"], |text| {
        // Where both read it and floating point is exact enough, they must agree.
        if let (Ok(Quantity(thousandths)), Ok(number @ 0.0..1e12)) = (text.parse(), text.parse::<f64>()) {
            assert!((thousandths as f64 - number * 1000.0).abs() < 1.5, "{thousandths} for {number}");
        }
    });
}

#[test]
fn marks() {
    fuzz(&["a.b/c=d", "e", "f=g:NoSchedule", "h:NoExecute"], |text| {
        let Ok(mark) = LabelOrTaint::parse(text) else { return };
        let again = match &mark {
            LabelOrTaint::Label(key, value) => format!("{key}={value}"),
            LabelOrTaint::Taint(taint) => taint.to_string(),
        };
        assert_eq!(LabelOrTaint::parse(&again), Ok(mark));
    });
}
