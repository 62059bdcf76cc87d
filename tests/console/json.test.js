// The console's own reader of JSON, on seeded random documents.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { indent, parse, stringify } from '../../src/server/console/web/lib/json.js'

const SCALARS = ['null', 'true', 'false', '-0', '1.50', '1E+400', '18446744073709551615', '""', '"a b"', '"\\\\"', '"\\"],{:"', '"é\\n"']
const NAMES = ['"2"', '"1"', '"__proto__"', '""', '"a\\":"']

let seed = 1
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit

function tokens(depth) {
  const kind = depth === 0 ? 0 : below(3)
  if (kind === 0) return [SCALARS[below(SCALARS.length)]]
  const members = NAMES.filter(() => below(2)).flatMap((name) => [',', ...(kind === 1 ? [] : [name, ':']), ...tokens(depth - 1)])
  return [' [{'[kind], ...members.slice(1), ' ]}'[kind]]
}

test('reading and laying out JSON change nothing but its spaces', () => {
  for (let round = 0; round < 2000; round++) {
    const parts = tokens(4)
    const spaced = parts.map((part) => ['', ' ', '\r\n\t'][below(3)] + part).join('')
    assert.equal(stringify(parse(spaced)), parts.join(''))
    assert.equal(stringify(parse(indent(spaced))), parts.join(''))
    assert.doesNotThrow(() => parse(spaced.slice(0, below(spaced.length))))
  }
})
