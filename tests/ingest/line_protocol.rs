use settee::ingest::{Device, Format, IngestOptions};

use crate::support::*;

#[test]
fn escapes_and_types_are_understood() {
    let line = r#"air\ q\,x,host=pi\ 1,a\=b=007,p=c:\t f=1.50,i=-2i,u=3u,e=1e3,b=T,c=false,s="x \"y\", z=\\" 1706695200000000001"#;
    let outcome = read(format!("# a comment\n\n{line}\r\n"));
    let expected = concat!(
        r#"{"ts":"2024-01-31T10:00:00.000000001Z","_measurement":"air q,x","host":"pi 1","a=b":"007","#,
        r#""p":"c:\\t","f":1.50,"i":-2,"u":3,"e":1e3,"b":true,"c":false,"s":"x \"y\", z=\\"}"#
    );
    assert_eq!((&*outcome.devices[0], &*outcome.readings[0]), ("pi 1", expected));
    assert_eq!(outcome.description().format, Format::LineProtocol);
}

#[test]
fn precision_comes_from_the_magnitude() {
    let lines: String =
        ["", "000", "000000", "000000000"].map(|zeros| format!("m v=1 1706695200{zeros}\n")).concat();
    assert_eq!(read(lines).times(), ["2024-01-31T10:00:00Z"; 4]);
    assert_refused("m v=1 1000\n", &defaults(), "--time-format");
    assert_refused("m v=1\n", &defaults(), "no timestamps");
}

#[test]
fn shared_keys_are_all_kept() {
    let expected = r#"{"ts":"2024-01-31T10:00:00Z","_measurement":"m","v":"a","v_2":1,"tsRaw":2}"#;
    assert_eq!(read("m,v=a v=1,ts=2 1706695200").readings, [expected]);
}

#[test]
fn shared_keys_are_found_among_many() {
    let others: String = (0..30).map(|number| format!(",f{number}=0")).collect();
    let outcome = read(format!("m,v=a v=1{others} 1706695200\nm,v=a v=1{others},v=2 1706695201"));
    assert_eq!([outcome.values("v_2"), outcome.values("f29")], [["1"], ["0"]]);
    assert!(outcome.reason(0).contains("is repeated"));
}

#[test]
fn the_measurement_is_the_device_only_on_request() {
    assert_eq!(read("m v=1 1706695200").devices, ["probe"]);
    let options = IngestOptions { device: Some(Device::Field("measurement".into())), ..defaults() };
    assert_eq!(read_with("m v=1 1706695200", &options).devices, ["m"]);
}

#[test]
fn bad_lines_are_set_aside() {
    let good = "m,id=a v=1 1706695200\n";
    let bad = [
        "m,id=a v=1",
        "m v=1 1706695200",
        "m,id=a v=\"x 1706695200",
        "m,id=a v=warm 1706695200",
        "m,id=a 1706695200",
    ];
    let outcome = read(bad.map(|line| format!("{good}{line}\n")).concat());
    assert_eq!((outcome.readings.len(), outcome.rejected_lines()), (5, vec![2, 4, 6, 8, 10]));
}
