import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { MINUTE, address, becomes, card, logIn, press, readings, sees } from './support.js'

const { server, browser, open, finish } = await suite()
const addUser = (name, roles) => server.rest('PUT', `/settings/rbac/users/local/${name}`, { password: 'a-secret', roles })

describe('Access', () => {
  after(finish)
  server.ingest(readings('pump', 10, MINUTE, Date.now()))
  server.run(['put', 'notes', 'k', '{"n":1}'])

  test('a login lasts until the logout, and the password is not kept', async (t) => {
    const page = await open(t, 'items', { collection: 'notes' }, null)
    await page.getByLabel('Password').fill('wrong')
    await press(page, 'Log in')
    await sees(page, 'password is missing or wrong')
    await logIn(page)
    await page.reload()
    await page.getByRole('link', { name: 'k', exact: true }).waitFor()
    const kept = await page.evaluate(() => ({ ...sessionStorage, ...localStorage }))
    assert.deepEqual([Object.keys(kept), await page.context().cookies()], [['settee.session'], []])
    await press(page, 'Log out')
    await page.getByLabel('Password').waitFor()
    const headers = { Authorization: `Session ${kept['settee.session']}` }
    assert.equal((await fetch(new URL('/settee/session', server.console), { headers })).status, 401)
  })

  test('a session that ends loses no edit', async (t) => {
    await addUser('editor', 'bucket_full_access[default]')
    server.run(['put', 'notes', 'draft', '{}'])
    const page = await open(t, 'items', { collection: 'notes', key: 'draft' }, ['editor', 'a-secret'])
    const body = JSON.stringify({ text: 'word '.repeat(5000) })
    await press(page, 'Edit')
    await page.getByLabel('Body').fill(body)
    await server.rest('PATCH', '/settings/rbac/users/local/editor', { password: 'another' })
    await press(page, 'Save')
    await sees(page, 'Your session has ended')
    await logIn(page, 'editor', 'another')
    await becomes(() => server.run(['get', 'notes', 'draft']).toString().trim(), body)
  })

  test('a reader sees items, and is offered no more', async (t) => {
    await addUser('reader', 'data_reader[default]')
    const page = await open(t, 'items', { collection: 'notes', key: 'k' }, ['reader', 'a-secret'])
    await sees(page, 'Revision')
    assert.deepEqual(await page.locator('.panel button:visible').allTextContents(), ['Reload', 'Download'])
    await page.goto(address(server, 'fleet'))
    await page.getByRole('link', { name: 'pump' }).waitFor()
    await sees(card(page, 'Hourly average'), 'Your roles do not allow this')
    await page.goto(address(server, 'query', { statement: 'SELECT * FROM notes' }))
    await sees(page, 'Error 13014')
    await page.goto(address(server, 'store'))
    await sees(card(page, 'Disk use'), 'Your roles do not allow this')
  })

  test('a page of another site gets nothing, even in a tab that has logged in', async (t) => {
    const site = createServer((_, response) => response.setHeader('Content-Type', 'text/html').end('<body>'))
    await once(site.listen(0, '127.0.0.1'), 'listening')
    const page = await browser.newPage()
    t.after(() => page.close().then(() => site.close()))
    await page.goto(server.console)
    await logIn(page)
    await page.goto(`http://127.0.0.1:${site.address().port}/`)
    const login = encodeURIComponent('[{"user":"Administrator","pass":"password"}]')
    const deletion = `/_p/query/query/service?statement=DELETE+FROM+default._default.notes&creds=${login}`
    const reached = await page.evaluate(async ([root, deletion]) => {
      await fetch(new URL(deletion, root), { method: 'POST', mode: 'no-cors' })
      const body = new URLSearchParams({ user: 'Administrator', password: 'password' })
      const session = await fetch(new URL('/settee/session', root), { method: 'POST', body }).catch(() => null)
      const frame = Object.assign(document.createElement('iframe'), { src: root })
      await new Promise((resolve) => document.body.append(Object.assign(frame, { onload: resolve })))
      return session !== null
    }, [server.console, deletion])
    assert.equal(reached, false)
    assert.notEqual(await page.frames()[1].title(), 'Settee')
    assert.equal(server.run(['get', 'notes', 'k']).toString().trim(), '{"n":1}')
  })

  test('the browser itself refuses to turn text into markup', async (t) => {
    const page = await open(t, 'store')
    await assert.rejects(page.evaluate(() => document.createRange().createContextualFragment('<b>')), /TrustedHTML/)
    await becomes(() => page.faults.length, 1)
    page.faults.length = 0
  })
})
