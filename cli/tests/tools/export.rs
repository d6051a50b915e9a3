use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Fixture, PIPELINE};

pub fn parse_embedded_json(page: &str) -> Value {
    let data = page.split_once("type=\"application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    serde_json::from_str(data).unwrap()
}

#[test]
fn perfetto_output_has_lanes_flows_memory_and_failures() {
    let file = Fixture::with_trace(PIPELINE).run_json("export a --no-check --format perfetto");
    let get_events = |phase: &'static str| {
        file["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase)
    };
    let get_lane_name = |event: &Value| {
        get_events("M").find(|metadata| metadata["tid"] == event["tid"]).unwrap()["args"]["name"]
            .as_str()
            .unwrap()
            .replace(", track", "")
    };
    let get_positions =
        |phase| Value::from_iter(get_events(phase).map(|event| json!([event["ts"], get_lane_name(event)])));
    assert_eq!(get_positions("s"), json!([[11.5, "stream#1"], [18.5, "stream#2"]]));
    assert_eq!(get_positions("f"), json!([[13.5, "stream#2"], [20.5, "thread 2"]]));
    assert_eq!(get_positions("i"), json!([[23.5, "thread 1"]]));
    let second_stream_names =
        get_events("X").filter(|event| get_lane_name(event) == "stream#2").map(|event| event["name"].clone());
    assert_eq!(
        Value::from_iter(second_stream_names),
        json!(["cuStreamWaitEvent", "scale", "curandGenerate"])
    );
    let allocated_bytes = get_events("C").map(|event| json!([event["ts"], event["args"]["device"]]));
    assert_eq!(Value::from_iter(allocated_bytes), json!([[7, 16], [8, 4112], [22, 4096]]));
    assert!(file["otherData"]["axis"].as_str().unwrap().contains("no times"));
}

#[test]
fn html_output_has_selected_calls_and_findings() {
    let fixture = Fixture::with_trace("1 cuInit flags:0\n1 cuDeviceGetCount count:7");
    let findings =
        &parse_embedded_json(&fixture.run_ok("export a --format html"))["processes"][0]["findings"];
    assert_eq!((findings.as_array().unwrap().len(), &findings[0]["lines"]), (1, &json!([3])));

    fixture.write_trace("a", &[PIPELINE]);
    fixture.run_ok("export a --no-check -s 2 -o a.html");
    let process =
        &parse_embedded_json(&fs::read_to_string(fixture.get_path("a.html")).unwrap())["processes"][0];
    assert_eq!(process["calls"].as_array().unwrap().len(), 7);
    assert_eq!(process["arrows"], json!([[18, 20]]));
}

#[test]
fn trace_text_cannot_close_the_script_element() {
    let name = "</script><!--/*\\u0020trace\\u0020*/<img/src=x>";
    let fixture = Fixture::with_trace(&PIPELINE.replace("scale", name));
    let page = fixture.run_ok("export a --no-check --format html");
    assert!(
        !page.contains("<img")
            && !page.contains("<!--")
            && !page.contains("http://")
            && !page.contains("https://")
    );
    assert!(parse_embedded_json(&page).to_string().contains("</script><!--/* trace */<img/src=x>"));
}

#[test]
fn invalid_output_options_are_rejected() {
    let fixture = Fixture::with_trace(PIPELINE);
    let commands = [
        "export a",
        "export a -o a.png",
        "export a -o no/a.html",
        "export a --format html -o a/process-1.jsonl",
    ];
    assert_snapshot!(commands.map(|command| fixture.get_transcript(command)).join("\n"));
}
