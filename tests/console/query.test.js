import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { MINUTE, becomes, cells, press, pressInPlot, readings, sees } from './support.js'

const { server, open, finish } = await suite()
const results = (page) => page.getByRole('region', { name: 'Results' })

async function run(page, statement) {
  await page.getByRole('textbox', { name: 'Statement' }).fill(statement)
  await page.keyboard.press('Control+Enter')
}

describe('Query', () => {
  after(finish)
  server.ingest(readings('pump', 180, MINUTE, Date.parse('2026-12-01T02:59:00Z')))

  test('one result is a table, JSON, a plot and a plan', async (t) => {
    const page = await open(t, 'query')
    await run(page, 'SELECT b.bucketStart, COUNT(*) AS n FROM readings b UNNEST b.readings r GROUP BY b.bucketStart ORDER BY b.bucketStart')
    await becomes(() => cells(page), [0, 1, 2].map((hour) => [`2026-12-01T0${hour}:00:00Z`, '60']))
    await press(page, 'JSON')
    assert.deepEqual(JSON.parse(await results(page).locator('pre').textContent())[2], { bucketStart: '2026-12-01T02:00:00Z', n: 60 })
    await press(page, 'Plot')
    await pressInPlot(page, '.')
    await becomes(() => page.locator('.tip').textContent(), '2026-12-01 00:00:00 UTCn60')
    await press(page, 'Plan')
    await sees(page.locator('.plan li strong'), 'Unnest')
    await press(page, 'Run and measure')
    await page.locator('.measures').waitFor()
  })

  test('numbers keep their digits, and MISSING differs from NULL', async (t) => {
    const page = await open(t, 'query')
    await run(page, 'SELECT v.* FROM [{"a": 9007199254740993, "b": null}, {"a": [1, {"c": "d"}]}] v')
    await becomes(() => cells(page), [['9007199254740993', 'null'], ['[1,{"c":"d"}]', '–']])
    const download = page.waitForEvent('download')
    await press(page, 'Download')
    assert.equal(await readFile(await (await download).path(), 'utf8'), '[{"a":9007199254740993,"b":null},{"a":[1,{"c":"d"}]}]')
  })

  test('an error points at its place', async (t) => {
    const page = await open(t, 'query')
    await run(page, 'SELECT 1\nFROM WHERE')
    await press(page, 'Line 2, column 6')
    assert.equal(await page.locator('textarea').evaluate((box) => box.value.slice(box.selectionStart)), 'WHERE')
  })

  test('a link cannot change the store, and Run can', async (t) => {
    server.run(['put', 'notes', 'k', '{}'])
    const page = await open(t, 'query', { statement: 'DELETE FROM notes' })
    await sees(page, 'waits for you to press Run')
    await press(page, 'Plan')
    await page.locator('.plan').waitFor()
    await press(page, 'Run and measure')
    await results(page).locator('.notice').waitFor()
    assert.equal(server.run(['keys', 'notes']).toString(), 'k\n')
    await press(page, 'Run')
    await sees(page, '1 document changed')
    assert.equal(server.run(['keys', 'notes']).toString(), '')
  })

  test('a result too large for a page is cut, and says so', async (t) => {
    const page = await open(t, 'query')
    await run(page, 'SELECT i, REPEAT("x", 1000) AS x FROM ARRAY_RANGE(0, 12000) i')
    await sees(page, 'The console keeps 8 MiB of a result')
    await press(page, 'Next')
    assert.equal((await cells(page))[0][0], '100')
  })

  test('a long statement can be stopped', async (t) => {
    const page = await open(t, 'query')
    const active = async () => (await server.rest('GET', `http://127.0.0.1:${server.query}/admin/active_requests`)).includes('ARRAY_RANGE')
    await run(page, 'SELECT COUNT(*) FROM ARRAY_RANGE(0, 20000) a, ARRAY_RANGE(0, 20000) b, ARRAY_RANGE(0, 20000) c WHERE a + b + c < 0')
    await becomes(active, true)
    await press(page, 'Stop')
    await sees(page, 'Stopped.')
    await becomes(active, false)
  })
})
