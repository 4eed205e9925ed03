//! Public documents become tools that the official clients accept.

mod with_peers {
    use std::collections::{BTreeMap, BTreeSet};
    use std::fs;
    use std::path::{Path, PathBuf};

    use serde_json::{Map, Value, json};

    use crate::support::proxy::logs::log_events;
    use crate::support::{Era, Mock, Process, Proxy, peers, rpc};

    const METHODS: [&str; 8] =
        ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

    fn documents_under(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let documents = |path: PathBuf| match path.extension().and_then(|it| it.to_str()) {
            _ if path.is_dir() => documents_under(&path),
            Some("json" | "yaml") => vec![path],
            _ => Vec::new(),
        };
        paths.flat_map(documents).collect()
    }

    /// Counts without the proxy's reader.
    fn count_operations(path: &Path) -> usize {
        let text = fs::read_to_string(path).unwrap();
        let document: Value = serde_json::from_str(&text).unwrap_or_else(|_| {
            serde_saphyr::from_str(&text).unwrap_or_else(|_| panic!("{path:?}"))
        });
        let count = |item: &Value| {
            let target = item["$ref"].as_str().map(|it| document.pointer(&it[1..]).unwrap());
            METHODS.iter().filter(|method| target.unwrap_or(item).get(method).is_some()).count()
        };
        document["paths"].as_object().into_iter().flat_map(Map::values).map(count).sum()
    }

    /// Serves each document as an upstream, checks the tools, and returns their published names.
    async fn assert_served_whole(documents: &[PathBuf]) -> Vec<String> {
        let api = Mock::start(Era::Modern);
        let named = || documents.iter().enumerate().map(|(at, path)| (format!("d{at}"), path));
        let upstream = |path| json!({ "openapi": path, "url": api.url() });
        let upstreams: Map<_, _> = named().map(|(name, path)| (name, upstream(path))).collect();
        let proxy = Proxy::start(json!({ "upstreams": upstreams })).await;

        let tools = proxy.client(Era::Modern).result("tools/list", json!({})).await["tools"].take();
        let names = rpc::names(&tools);
        let mut counts = BTreeMap::<&str, usize>::new();
        for name in &names {
            *counts.entry(name.split_once("__").unwrap().0).or_default() += 1;
        }
        for (name, path) in named() {
            let listed = counts.get(&*name).copied().unwrap_or_default();
            assert_eq!(listed, count_operations(path), "{}: {}", path.display(), proxy.logs());
        }
        assert_eq!(log_events(&proxy, "repaired an item of the catalog"), [] as [Value; 0]);

        let typescript = peers::node(&peers::script("sdk_client.cjs"));
        for mut command in [typescript, peers::python(&peers::script("sdk_client.py"))] {
            command.args([&proxy.url("/mcp"), Era::Modern.name(), "[]"]);
            let report: Value = Process::spawn(command).finish().await.json();
            assert_eq!(report["tools"], json!(names));
        }
        assert_valid_schemas(&tools, proxy.folder()).await;
        names
    }

    /// The metaschema is slow, and most arguments are the same in many tools. So it gets each
    /// distinct argument once, and each distinct rest of a schema.
    async fn assert_valid_schemas(tools: &Value, folder: &Path) {
        let mut parts = BTreeSet::new();
        for tool in tools.as_array().unwrap() {
            let mut schema = tool["inputSchema"].clone();
            let arguments = schema.as_object_mut().unwrap().remove("properties").unwrap();
            parts.extend(arguments.as_object().unwrap().values().map(Value::to_string));
            parts.insert(schema.to_string());
        }
        let file = folder.join("schemas.json");
        fs::write(&file, format!("[{}]", Vec::from_iter(parts).join(","))).unwrap();
        let mut command = peers::python(&peers::script("check_metaschema.py"));
        command.arg(file);
        assert_eq!(Process::spawn(command).finish().await.json::<Value>(), json!([]));
    }

    #[tokio::test]
    async fn every_example_of_readme_has_all_its_operations_as_valid_tools() {
        let examples = peers::installed("openapi/oas-examples");
        let documents =
            ["2.0", "3.0", "3.1"].map(|it| documents_under(&examples.join(it))).concat();
        assert_eq!(documents.len(), 129);

        assert_served_whole(&documents).await;
    }

    #[tokio::test]
    async fn githubs_document_has_all_its_operations_as_valid_tools() {
        let document = peers::installed("openapi/octokit/generated/api.github.com.json");

        let names = assert_served_whole(&[document]).await;

        assert_eq!(names.len(), 1234);
        assert!(names.iter().any(|name| name == "d0__issues_create"));
    }
}
