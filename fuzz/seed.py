"""Fills corpus/ with valid inputs for each target. Logs and segments come from the format fixture."""

import json
import struct
from pathlib import Path

HERE = Path(__file__).parent
FIXTURE = HERE.parent / "storage/tests/fixtures/format-1"
PAGE = 4096
DOCUMENT = b'{"a":1, "b":[1,2.50,{"c":"x"}],"d":{"e":null,"f.g":[]},"h":true}'
READING = b'{"id":"p","ts":"2027-01-01T08:00:00.25Z","v":-20.50,"s":"\\u00e9\\"","a":[1e3,null,true]}'

TEXTS = {
    "paths": [
        path + b"\n" + DOCUMENT
        for path in (b"b[-1].c", b"d.`f.g`", b"b[0]", b"$document.CAS", b"$XTOC", b"a\\n")
    ],
    "subdoc": [
        DOCUMENT + b"\n" + edits
        for edits in (
            b'0x.y 1\n1a {"z":[]}\n2b[0] "s"\n3d.e \n3b[-1] ',
            b"4b 1,2\n5n 3\n6d.`f.g` []\n7b[1] 4\n8a ",
            b'\xd1x.c "${Mutation.CAS}"\n\x94x.l 1\n\x98x.n ',
        )
    ],
    "rows": [b"\xff".join([text] * 2) for text in (DOCUMENT, READING, b" [0,-0.0,123456789012345678] ")],
    "line_protocol": [
        b'\0air,id=a\\ b,site=x t=1.5,n=3i,u=4u,ok=T,s="a \\"b\\"" 1798790400000000000\n# c\nair t=-1e3 1798790401\n'
    ],
    "csv": [
        b'\0time,id,v,note\n2027-01-01 08:00:00,a,1.5,"x, ""y""\nz"\n2027-01-01 08:01:00,b,-1,\n',
        b"\x2cDate;Time;T (C)\r\n31/10/2027;02:30:00;1.234,5\r\n31/10/2027;02:10:00;2,5\r\n",
        b'\0"TOA5","site"\n"TIMESTAMP","v"\n"TS","V"\n"","Avg"\n"2027-01-01 08:00:00",NAN\n',
        b"\0# note\nyear\tmonth\tday\thour\tv\n2027\t1\t2\t3\t4\n",
        b"\0#datatype,string,dateTime:RFC3339,double\n,result,_time,_value\n,,2027-01-01T00:00:00Z,1\n",
    ],
    "json": [
        b"\0" + READING + b"\n" + READING + b"\n",
        b"\0[\n" + READING + b",\n" + READING + b"\n]",
        b'\0{"data":[{"time":1798790400,"m":{"id":7}},{"time":1798790401,"m":{"id":8}}]}',
        b'\x08{\n "date":"2027-01-01",\n "time":"08:00",\n "v":1\n}\n',
    ],
    "migrate": [
        b'{"a":1,"readings":[' + READING + b"," + READING + b',7,{"ts":1798790400}],"z":[]}',
        b' { "readings" : [\n{"at":"31/10/2027 02:30",\n"v":1} , {"at":null}] }',
    ],
    "times": [
        b"2027-01-01T08:00:00.123+05:30",
        b"31/10/2027 02:30\ndmy\nEurope/Berlin",
        b"Fri, 01 Jan 2027 08:00:00 GMT",
        b"1/31/27 8:00:00 PM\n\n-03:00",
        b"1798790400.5",
        b"20270101080000",
        b"46388.25\nexcel",
        b"-1798790400000\nms",
        b"2027.001 08\n%Y.%j %H",
        b"2h ago",
    ],
    "sql": [
        b"SELECT DISTINCT a.b[0].`c`i, d.* FROM b.s.c a USE KEYS ['k', $1] LEFT JOIN d ON a.x = d.y UNNEST a.z e",
        b"WITH RECURSIVE r AS (SELECT 1 n UNION ALL SELECT n + 1 FROM r) FROM r GROUP BY n HAVING n > 1e3 SELECT n",
        b"SELECT /*+ INDEX(b i) */ SUM(x) FILTER (WHERE y) OVER (ORDER BY t DESC ROWS 2 PRECEDING) FROM b LIMIT 1",
        b'SELECT CASE WHEN ANY v IN a[1:] SATISFIES v LIKE "\\u00e9%" END THEN {a, "b": -1.5} ELSE a[].b END',
        b"UPDATE b SET v.x = 1 FOR v IN a END UNSET y WHERE z IS NOT NULL RETURNING *; BEGIN WORK",
        b"MERGE INTO b USING c ON b.k = c.k WHEN NOT MATCHED THEN INSERT (KEY c.k, VALUE c)",
        b"CREATE INDEX i ON b(a DESC, ALL ARRAY FLATTEN_KEYS(v.a, v.b) FOR v IN c END) WITH {}",
        b"CREATE FUNCTION f(a) { a }; CREATE SEQUENCE s START WITH 1; GRANT select ON b TO u; INFER b",
    ],
    "key_generators": [b"k::%a%%%#MONO_INCR[5]#::#UUID#%d.`f.g`%\nd.e\n" + DOCUMENT, b"%s%\nid\n" + READING],
}


def records(log: bytes) -> list[bytes]:
    """Each record of a log, with its header."""
    found, at = [], PAGE
    while at + 16 <= len(log):
        (length,) = struct.unpack_from("<I", log, at + 4)
        if length:
            found.append(log[at : at + 16 + length])
        at = at + 16 + length if length else (at // PAGE + 1) * PAGE
    return found


def segments() -> list[bytes]:
    """Each segment as if it were alone in a file."""
    found = []
    for info in json.loads((FIXTURE / "MANIFEST").read_bytes()[20:])["segments"]:
        file = (FIXTURE / f"{info['file']:08}.seg").read_bytes()
        # Its label says where it starts.
        found.append(bytes(info["offset"]) + file[info["offset"] :][: info["len"]])
    return found


def request(opcode: int, extras: bytes, key: bytes, value: bytes = b"", framing: bytes = b"") -> bytes:
    body = framing + extras + key + value
    return struct.pack(">BBBBB3xI12x", 0x08, opcode, len(framing), len(key), len(extras), len(body)) + body


def conversations() -> list[bytes]:
    """Requests of each kind, after the write of the item that they are about."""
    key = b"\0k"
    changes = [(0xC8, 0x15, b"x.c", b'"${Mutation.CAS}"'), (0xC8, 0x24, b"y", b"\0"), (0xCF, 0, b"a", b"2")]
    mutation = b"".join(struct.pack(">BBHI", op, bits, len(p), len(v)) + p + v for op, bits, p, v in changes)
    requests = [
        b"".join(request(opcode, b"", key) for opcode in (0x00, 0x83, 0xA0, 0x04, 0x0E, 0x94, 0x95)),
        request(0x05, bytes(20), b"\0n") + request(0x1D, b"\0\0\0\1", key, framing=b"\x11\3\x50"),
        request(0xD1, bytes(8) + b"\1", key, mutation) + request(0xCB, b"\0\1\0", key, b"b1,2"),
        request(0xD0, b"\4", key, b"\xc5\4\0\x09$document\xd2\0\0\1b\0\0\0\0"),
        request(0xDA, b"", b"", b'{"collection":"0","range":{"start":"YQ==","excl_end":"eg=="}}'),
        request(0xDA, b"", b"", b'{"key_only":true,"sampling":{"samples":2}}') + request(0xDB, bytes(28), b""),
        request(0xBB, b"", b"", b"_default.") + request(0xFE, b"", b"", b"\0\2") + request(0x91, b"", b"", bytes(8)),
        request(0x21, b"", b"SCRAM-SHA1", b"n,,n=a,r=b") + request(0x22, b"", b"SCRAM-SHA1", b"c=biws,r=b,p=AA=="),
    ]
    return [b"\xf0" + request(0x01, bytes(8), key, DOCUMENT) + more for more in requests]


def mqtt() -> list[bytes]:
    """Each kind of payload in MQTT 3.1.1, and each kind of packet in MQTT 5."""

    def packet(first: int, body: bytes) -> bytes:
        return bytes([first, len(body)]) + body

    payloads = [READING, b"21.5 C", b"air,id=a t=1.5 1798790400", b"id;v\na;1,5\n", b'[{"v":1},{"t":1798790400}]']
    connect = b"\0\4MQTT\5\xc4\0\5\5\x11\0\0\0\7\0\0\0\0\1w\0\1x\0\x0dAdministrator\0\x08password"
    others = [(0x34, b"\0\1a\0\1\2\1\1on"), (0x62, b"\0\1"), (0x82, b"\0\2\0\0\1#\1"), (0xC0, b""), (0xE0, b"\4\0")]
    return [b"\2" + packet(0x32, b"\0\3a/b\0\1" + payload) for payload in payloads] + [
        b"\0" + packet(0x10, connect) + b"".join(packet(*other) for other in others),
        b"\7" + packet(0x90, b"\0\1\0\2") + packet(0xD0, b"") + packet(0xE0, b"\x8b\4\x1f\0\1x"),
    ]


def main() -> None:
    log = next(FIXTURE.glob("*.log")).read_bytes()
    whole = records(log)
    counts = range(1, len(whole) + 1)
    seeds = TEXTS | {
        "log_records": [log, log[:PAGE].rstrip(b"\0") + b"\0" + b"".join(whole[:3])],
        "log_operations": [b"".join(record[16:] for record in whole[:count]) for count in counts],
        "segment": segments(),
        "kv": conversations(),
        "mqtt": mqtt(),
        "query_request": [
            b'{"statement":"SELECT $1","args":[{"a":[]}],"timeout":"1m2s","query_context":"default:`b`.s"}',
            b'statement=SELECT+1&args=["x"]&$n=1&creds=[{"user":"a","pass":"b"}]&memory_quota=5',
        ],
    }
    for target, inputs in seeds.items():
        folder = HERE / "corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
