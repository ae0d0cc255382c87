//! A version that a release drops stays served while children name it in their owner references. The
//! garbage collector looks the parent up in that version: without it, it deletes the child or never does.

use serde_json::Value;

use super::schema::{LEAVING, is_leaving, served, versions};

/// The versions that a release which defines `wanted` may end.
pub fn leaving(live: &Value, wanted: &Value) -> Vec<String> {
    let names = versions(live).filter(|version| is_leaving(version)).filter_map(|version| version["name"].as_str());
    names.filter(|name| served(wanted, name).is_none()).map(str::to_owned).collect()
}

/// The spec of `wanted`, with the versions that only `live` serves as leaving, and those that only it stores.
pub fn replaced(live: &Value, wanted: &Value) -> Value {
    let mut spec = wanted["spec"].clone();
    let Some(present) = spec["versions"].as_array_mut() else { return spec };
    for version in versions(live).filter(|version| version["served"] == true || is_stored(live, version)) {
        let index = present.iter().position(|known| known["name"] == version["name"]).unwrap_or_else(|| {
            let mut unserved = version.clone();
            (unserved["served"], unserved["storage"]) = (false.into(), false.into());
            present.push(unserved);
            present.len() - 1
        });
        let kept = &mut present[index];
        if version["served"] == true && kept["served"] != true {
            (kept["served"], kept["deprecated"], kept["deprecationWarning"]) =
                (true.into(), true.into(), LEAVING.into());
        }
    }
    spec
}

/// The spec of `live` without these versions. One in which objects may be stored stays, unserved.
pub fn ended(live: &Value, names: &[String]) -> Value {
    let mut spec = live["spec"].clone();
    let Some(present) = spec["versions"].as_array_mut() else { return spec };
    present.retain_mut(|version| {
        if !names.iter().any(|name| version["name"] == **name) {
            return true;
        }
        version["served"] = false.into();
        version.as_object_mut().into_iter().for_each(|fields| drop(fields.remove("deprecationWarning")));
        version["storage"] == true || is_stored(live, version)
    });
    spec
}

fn is_stored(live: &Value, version: &Value) -> bool {
    live["status"]["storedVersions"].as_array().is_some_and(|names| names.contains(&version["name"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(versions: &[(&str, bool, bool)]) -> Value {
        let version = |(name, served, storage): &_| json!({"name": name, "served": served, "storage": storage});
        json!({"spec": {"versions": Value::from_iter(versions.iter().map(version))}, "status": {"storedVersions": ["old"]}})
    }

    fn serving(spec: &Value) -> Value {
        spec["versions"].as_array().unwrap().iter().map(|it| json!([it["name"], it["served"]])).collect()
    }

    #[test]
    fn a_version_leaves_in_two_steps_whether_it_is_left_out_or_switched_off() {
        let mut live = crd(&[("old", true, true), ("off", true, false), ("unused", false, false)]);
        let wanted = crd(&[("new", true, true), ("off", false, false)]);
        live["spec"] = replaced(&live, &wanted);
        assert_eq!(serving(&live["spec"]), json!([["new", true], ["off", true], ["old", true]]));
        assert_eq!(replaced(&live, &wanted), live["spec"]);
        assert_eq!(leaving(&live, &crd(&[("old", true, true)])), ["off"]);
        assert_eq!(serving(&ended(&live, &leaving(&live, &wanted))), json!([["new", true], ["old", false]]));
    }
}
