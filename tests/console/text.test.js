// Whatever a key, a field's name or a value says, it is shown as text.

import assert from 'node:assert/strict'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { MINUTE, becomes, card, cells, column, press, pressInPlot, readings, sees } from './support.js'

const { server, open, finish } = await suite()
const marked = (name) => `<u>${name}</u>&amp;"'\`#?%2F+\\`
const [DEVICE, FIELD, VALUE] = ['d', 'f', 'v'].map(marked)
const QUOTED = `\`${FIELD.replaceAll('\\', '\\\\').replaceAll('`', '``')}\``

async function shows(within, ...texts) {
  for (const text of texts) await sees(within.locator(':not(option)', { hasText: text }).filter({ visible: true }), text)
  assert.equal(await within.locator('u').count(), 0)
}

describe('Text', () => {
  after(finish)
  server.ingest(readings(DEVICE, 10, MINUTE, Date.now(), () => ({ [FIELD]: 5, note: VALUE, ['__proto__']: 6 })))
  server.run(['mutate', 'devices', `device::${DEVICE}`, '--upsert', 'site', JSON.stringify(VALUE)])
  server.run(['mutate', 'devices', `device::${DEVICE}`, '--xattr', '--upsert', 'x<u>', JSON.stringify(VALUE)])

  test('on the pages of the fleet and its items', async (t) => {
    const page = await open(t, 'fleet', { field: QUOTED })
    const averages = card(page, 'Hourly average')
    for (const rollup of [[], ['--rollup', QUOTED]]) {
      server.run(['series', ...rollup, '--anomaly', `${QUOTED} > 1`])
      await page.reload()
      await pressInPlot(averages, ',')
      await becomes(() => averages.locator('.tip div').allTextContents(), [`${FIELD}5`])
    }
    await shows(card(page, 'Anomalies'), DEVICE)
    await shows(card(page, 'Devices'), DEVICE, VALUE)
    await card(page, 'Devices').getByRole('link').click()
    await sees(page, '10 readings')
    await shows(card(page, 'Last readings in view'), FIELD, VALUE, '__proto__')
    assert.equal(await page.title(), `${DEVICE} · Fleet · Settee`)
    await page.getByRole('link', { name: 'Document' }).click()
    await shows(page.locator('.panel'), `device::${DEVICE}`, JSON.stringify(VALUE), 'x<u>')
    await becomes(() => column(page), [`device::${DEVICE}`])
  })

  test('in results, plans and errors', async (t) => {
    const page = await open(t, 'query', { statement: `SELECT r.note, r.${QUOTED} FROM readings b UNNEST b.readings r WHERE r.note != "<u>" LIMIT 1` })
    const results = page.getByRole('region', { name: 'Results' })
    await shows(results, FIELD, VALUE)
    await press(page, 'JSON')
    await shows(results, JSON.stringify(FIELD), JSON.stringify(VALUE))
    await press(page, 'Plot')
    await pressInPlot(page, '.')
    await shows(page.locator('.tip'), FIELD, VALUE)
    await press(page, 'Plan')
    await shows(page.locator('.plan > ol'), '<u>')
    await page.locator('textarea').fill('SELECT * FROM `<u>`')
    await press(page, 'Run')
    await shows(page.getByRole('alert'), '<u>')
    assert.equal(await page.locator('u').count(), 0)
  })

  test('characters that would not show are spelled out, and a key need not be UTF-8', async (t) => {
    const put = (key) => server.rest('PUT', `/settee/item?collection=default._default._default&key_base64=${encodeURIComponent(key.toString('base64'))}`, { a: 1 })
    for (const key of [Buffer.from('a\u202eb\n'), Buffer.from([0x7a, 0xff])]) await put(key)
    const page = await open(t, 'items', { collection: '_default' })
    await becomes(() => cells(page), [['a\\u202eb\\u000a', '3 B'], ['z\ufffd', '3 B']])
    for (const [index, heading] of (await column(page)).entries()) {
      await page.locator('tbody a').nth(index).click()
      await sees(card(page, heading), 'a=1')
    }
  })
})
