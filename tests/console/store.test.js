import assert from 'node:assert/strict'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { MINUTE, becomes, card, cells, press, readings, sees } from './support.js'

const { server, open, finish } = await suite()

describe('Store', () => {
  after(finish)
  server.ingest(readings('pump', 180, MINUTE, Date.parse('2026-12-01T02:59:00Z')))

  test('disk use is given by collection', async (t) => {
    const page = await open(t, 'store')
    await sees(page, 'Taking writes')
    await becomes(async () => (await cells(card(page, 'Disk use')))[0]?.slice(0, 2), ['default._default.readings', '3'])
    await sees(card(page, 'Forwarding'), 'Nothing is forwarded')
  })

  test('the profile shows what appends to a large item would cost', async (t) => {
    server.run(['put', 'units', 'unit::1'], JSON.stringify({ pad: 'x'.repeat(100_000), readings: [] }))
    const page = await open(t, 'store')
    const profile = card(page, 'Traffic profile')
    page.on('dialog', (dialog) => dialog.accept())
    await sees(profile, 'default._default.units')
    await press(profile, 'Start afresh')
    await sees(profile, 'No writes yet')
    for (const value of ['1', '2', '3']) server.run(['mutate', 'units', 'unit::1', '--append', 'readings', value])
    await becomes(async () => (await cells(profile))[0]?.[1], '3')
    assert.match(await profile.locator('.badge.warn').textContent(), /^\d+,\d{3}×$/)
  })

  test('a server that has gone is reported', async (t) => {
    const page = await open(t, 'store')
    await sees(page, 'Taking writes')
    await server.stop()
    await sees(page, 'The server cannot be reached')
  })
})
